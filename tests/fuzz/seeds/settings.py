TEXT = """[agent]
target = "a, b", c ; two
until = 2030-06-30
[kernel]
events = sched, a:b
[user]
size = 1.5 gb
provider = A:0x1:4:k="a;b";j=1,B
probe = x:y:z
[snapshots]
max = 3/5m
hook = h
[triggers]
script = a.lua
[hook h]
command = ./up 'it''s' --x="a # b"
"""


def seeds(folder):
    (folder / "plain").write_text(TEXT)
    (folder / "wide").write_text(TEXT, encoding="utf-16")
