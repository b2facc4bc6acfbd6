import json


def seeds(folder):
    time = "2026-01-02T03:04:05.123456789Z"
    (folder / "cri").write_text(f"{time} stderr P last \n{time} stdout F chatter\n{time} stderr F words\n")
    (folder / "docker").write_text(json.dumps({"log": "last words\n", "stream": "stderr", "time": time}) + "\n")
