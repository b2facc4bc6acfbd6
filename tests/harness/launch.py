"""`flightrec run -- COMMAND` started by hand, so that a test can run the same words without it."""

from pathlib import Path

from harness.agent import SMALL
from harness.program import PATIENCE, PROGRAM, flightrec
from harness.workers import status_of

EVERY_CAUSE = ["-s", "causes.record=samples waits calls logs allocations output metrics"]
# As a service manager starts its main process.
AS_SERVICE = ["sh", "-c", 'export SYSTEMD_EXEC_PID=$$ LISTEN_PID=$$ WATCHDOG_PID=$$; exec "$@"', "sh"]


def recorded(scratch, *arguments):
    """The words before COMMAND."""
    settings = [word for text in [*SMALL, "kernel.enabled=no"] for word in ("-s", text)]
    return [PROGRAM, "run", "--dir", scratch / "agent", *settings, *arguments, "--"]


def ask(scratch, name, *arguments, **options):
    return flightrec(name, "--dir", scratch / "agent", *arguments, **options)


def finish(process):
    process.stdin.close()
    return process.wait(PATIENCE)


def parent_of(pid):
    return int(status_of(pid)["PPid"])


def children_of(pid):
    """Oldest first."""
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
