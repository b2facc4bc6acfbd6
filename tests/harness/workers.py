"""An agent's worker processes, as /proc shows them."""

from pathlib import Path


def workers_of(agent):
    lists = Path(f"/proc/{agent.process.pid}/task").glob("*/children")
    return [int(child) for children in lists for child in children.read_text().split()]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def has_ended(pid):
    try:
        return status_of(pid)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True
