"""The seeds of each log format, and texts full of secrets. The first byte picks the file's name."""

import json
import runpy
from pathlib import Path

from harness.snapshots import exception

TEXT = """Server=db; Password=a b;Pwd='c''d' --token "e" mysql -pf curl -u g:h https://i:j@k/services/T0?l=m&n#o=p
Authorization: Bearer q1q1q1q1 {\\u0022secret\\u0022:\\u0022r\\u0022} <Password>s</Password>
eyJ0123456789012345678901234567
-----BEGIN PRIVATE KEY-----é山😀-----END PRIVATE KEY----- INSERT INTO t (pin) VALUES ('u') 10.0.0.1 3 ms 12:00:00
   at A.B(C d) in /e.cs:line 1\n  File "f.py", line 2, in g
"""


def seeds(folder):
    for name in ("nettrace", "tracedat", "etl", "jsonl"):
        own = folder.parent / name
        own.mkdir()
        runpy.run_path(Path(__file__).with_name(f"{name}.py"))["seeds"](own)
        for path in own.iterdir():
            (folder / f"{name}-{path.name}").write_bytes(b"\0" + path.read_bytes())
    evidence = exception(1, "A.B", TEXT, raw="7077643d61")
    evidence["fields"] |= {"pin": 12, "sql": "select 'a', $b$c$b$, \"d\" /* e */ -- f", "list": [{"Key": "k"}]}
    logged = {"provider": "Microsoft-Extensions-Logging", "fields": {"ArgumentsJson": json.dumps({"a": TEXT})}}
    manifest = {"format": 1, "files": [], "host": "h", "firings": [{"reason": TEXT, "evidence": [evidence, logged]}]}
    (folder / "line").write_bytes(b"\0" + json.dumps(evidence | logged | {"raw": None}).encode())
    (folder / "manifest").write_bytes(b"\1" + json.dumps(manifest).encode())
    for encoding in ("utf-8", "utf-16", "utf-16-be"):
        (folder / encoding).write_bytes(b"\2" + TEXT.encode(encoding))
    (folder / "settings").write_bytes(b'\3[hook a]\ncommand = "a b" c\nurl = https://d\n[e]\nf = g ; h\n')
    (folder / "script").write_bytes(b"\4local token = 'a\\'' --[=[ b ]=] param(\"pin\", [[c]]) -- d\n")
