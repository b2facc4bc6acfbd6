LINES = (
    '{"time":"2026-01-02T03:04:06Z","provider":"A","event":"B","pid":1,"stack":["0x10","Main"],'
    '"fields":{"n":[1,{"x":2.5e3}],"big":18446744073709551615,"s":"\\ud83d\\ude00\\n","t":true,"z":null}}\n'
    '{"time":1767323045000000000,"session":"kernel","provider":"kernel","event":"7","id":7,"raw":"00ff",'
    '"guid":"e13c0d23-ccbc-4e12-931b-d9cc2eee27e4","activity":"00000011-0000-0000-0000-0000be4d9d59"}\n'
)


def seeds(folder):
    for encoding in ("utf-8", "utf-16", "utf-16-be"):
        (folder / encoding).write_bytes(LINES.encode(encoding))
