import json


def seeds(folder):
    firing = {"time": "2026-01-02T03:04:05.123456789Z", "rule": "slow", "reason": "why", "uncertain": False, "pid": 7,
              "process": "shop", "worst": 3, "score": 1.5, "evidence": [{"provider": "A", "event": "B"}]}
    saved = {"firing": firing, "earliest": 5, "before": 30_000_000_000, "hooks": ["page"]}
    entry = {"incident": "0" * 32, "firings": [saved], "notes": {"settings": [{"settings": "", "scripts": {}}]}}
    (folder / "one").write_text(json.dumps({"format": 1, "incidents": [entry]}))
