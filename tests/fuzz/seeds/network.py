import json
import struct


def seeds(folder):
    request = {"format": 1, "host": "a", "incident": "0" * 32, "rule": "r", "time": "2026-01-02T03:04:05Z"}
    (folder / "request").write_text(json.dumps(request | {"after_ms": 5, "state": "healthy"}))
    head = b'{"call":1,"reply":{"status":200}}'
    (folder / "frames").write_bytes((struct.pack("<II", len(head), 3) + head + b"abc") * 2)
    keys = "<Contents><Key>p/0/web-0123abcd.zip</Key></Contents><IsTruncated>true</IsTruncated>"
    (folder / "listing").write_text(f"<ListBucketResult>{keys}</ListBucketResult>")
    (folder / "profile").write_text("[a]\nuser:pass\n[default]\nexport A = 'b'\n; c\n")
    (folder / "creds").write_text("-----BEGIN NATS USER JWT-----\na.b\n\n-----BEGIN USER NKEY SEED-----\nSU\n")
