"""Planted faults, each recorded once with a recipe, and what `explain` should say of them."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import os
import subprocess
import sys
import threading
import time
import urllib.parse

from harness.dotnet import dotnet_app
from harness.program import BUILD, PATIENCE, flightrec, wait_until
from harness.shop import Shop, shop_command

TRIAGE = "triage limit=1s lock=700ms hold=2s busy=70"
ORDINARY = ["/browse", "/stock", "/reviews", "/rows"]
HISTORY = 1.5  # Seconds of ordinary traffic before the fault.


@dataclasses.dataclass
class Fault:
    name: str
    kind: str | None  # None for a healthy run.
    culprit: str | None  # A part of it.
    send: str = ""  # Paths that are asked for at once, and not waited for.
    before: str = ""  # Paths that are asked for first, one after the other.
    recipe: str = TRIAGE  # With its params.
    says: str = ""  # What the summary or the details must hold too.
    also: tuple = ()  # Other culprits that were planted with it.
    dotnet: int | None = None
    kernel: bool = True
    rivals: int = 0  # Other processes that spin on its one CPU.
    command: tuple = ()  # Another program than the shop. It begins its fault at a line on standard input.

    def is_named_by(self, finding):
        words = " ".join([finding["summary"], *finding["details"]])
        has_culprit = self.culprit in (finding["culprit"] or "") if self.culprit else finding["culprit"] is None
        return finding["kind"] == self.kind and has_culprit and self.says in words

    def misleads(self, finding):
        """Whether it is sure of something that was not planted."""
        is_planted = any(each in (finding["culprit"] or "") for each in self.also)
        return finding["confidence"] == "high" and not is_planted and not dataclasses.replace(
            self, says="").is_named_by(finding)


FIRST = [
    Fault("loop", "cpu", "Acme.Reports.Render", "/report"),
    Fault("regex", "cpu", "Acme.Search.Validate", "/search", says="regular expression"),
    Fault("spinning-thread", "cpu", "Acme.Indexer.Rebuild", "/reindex", recipe="busy-thread hold=2s limit=60"),
    Fault("lock-across-call", "lock", "Acme.Prices.Refresh", "/checkout " * 3, "/refresh", says="/feed"),
    Fault("lock-across-work", "lock", "Acme.Sessions.Compact", "/login", "/compact", "slow-request limit=1s",
          also=("Acme.Sessions.Compact",)),
    Fault("deadlock", "deadlock", "Acme.Accounts.", "/debit /credit", recipe="lock-contention"),
    Fault("sleep", "wait", "Acme.Legacy.Poll", "/legacy", says="sleeping", kernel=False),
    Fault("semaphore", "wait", "Acme.Exports.Admit", "/export", says="semaphore"),
    Fault("sync-over-async", "starvation", "Acme.Profiles.Load", "/profile " * 80),
    Fault("hung-call", "downstream", "/quote", "/ship", recipe="slow-request limit=1s", also=("Acme.Shipping",)),
    Fault("retry-storm", "downstream", "/charge", "/pay", says="503", also=("Acme.Payments",)),
    Fault("connection-leak", "pool", "/rate", "/tax /tax", "/tax /tax/hold", also=("Acme.Taxes",)),
    Fault("slow-query", "database", "order_history", "/history", also=("Acme.Orders",)),
    Fault("many-queries", "database", "order_line", "/lines", says="queries", also=("Acme.Orders",)),
    Fault("stuck-file", "io", "Acme.Invoices.ReadTemplate", "/invoice", says="template.html"),
    Fault("forced-collection", "gc", "Acme.Graph.Trim", "/trim", "/graph", "gc-pause limit=20ms"),
    Fault("large-objects", "gc", "Acme.Thumbnails.Resize", "/thumbnails", "/graph", "gc-pause limit=15ms",
          says="large objects"),
    Fault("leak", "memory", "Acme.Audit.Remember", "/audit", recipe="high-memory limit=350MB"),
    Fault("busy-host", "throttled", "other processes", "/resize", "/resize " * 3, "slow-request limit=1s", rivals=12),
    Fault("failing-request", "exception", "Acme.Coupons.Discount", "/coupon " * 5, recipe="http-errors",
          says="KeyNotFoundException"),
    Fault("logged-error", "log", "Acme.Mailer", "/mail", recipe="log-errors", says="The relay refused 3 messages"),
    Fault("unhandled", "crash", "Acme.Nightly.Settle", "/nightly", says="the batch is already closed"),
    Fault("fail-fast", "crash", "Acme.Ledger.Verify", "/ledger", recipe="crash", says="does not balance", kernel=False),
    Fault("stack-overflow", "crash", "Acme.Tree.Depth", "/tree", recipe="crash", says="stack overflow"),
    Fault("native-fault", "crash", "Acme.Codec.Decode", "/codec", recipe="crash", says="SIGSEGV"),
    Fault("lost-await", "await", None, "/approval"),
]
LATER = []
HEALTHY = [Fault("healthy", None, None), Fault("healthy-8", None, None, dotnet=8, kernel=False)]


class Partner(http.server.BaseHTTPRequestHandler):
    """The service that the shop calls. The query says how long to wait, and what to answer."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        time.sleep(float(query.get("wait", 0)))
        body = b"x" * int(query.get("size", 2))
        self.send_response(int(query.get("status", 200)))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def partner():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Partner) as server:
        server.handle_error = lambda *_: None  # The shop is killed in mid-call.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextlib.contextmanager
def ordinary_traffic(shop):
    def browse():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while not ended.wait(0.02):
                for path in ORDINARY:
                    shop.get(path)

    ended = threading.Event()
    threading.Thread(target=browse, daemon=True).start()
    yield
    ended.set()


def start_agent(processes, fault, pid):
    recipe, *params = fault.recipe.split()
    sizes = ["-s", "user.size=32MB", "-s", "kernel.size=16MB", "-s", "snapshots.after=600ms"]
    return processes.agent(recipe, *(f"--set={each}" for each in params), "--pid", pid, *sizes, kernel=fault.kernel)


def start_faults(processes, addresses, dotnet=None, prefix=(), errors=None):
    os.mkfifo(processes.scratch / "template.html")
    command = [*prefix, shop_command(dotnet)[0], dotnet_app("Faults"), *addresses, processes.scratch]
    return Shop(processes.start(*command, stderr=errors, env=os.environ | {"TMPDIR": str(processes.scratch)}))


def record_shop(processes, fault, errors, addresses):
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if fault.rivals else []
    shop = start_faults(processes, addresses, fault.dotnet, one_cpu, errors)
    # A collection that moves much is planted before the agent starts, so that the rule does not fire on it.
    early = [path for path in fault.before.split() if path == "/graph"]
    for path in ORDINARY + early:
        assert shop.get(path)[0] == 200
    agent = start_agent(processes, fault, shop.pid)
    agent.wait_attached(shop.pid)
    with ordinary_traffic(shop):
        time.sleep(HISTORY if fault.kind else 3 * HISTORY)
        for path in fault.before.split():
            assert path in early or shop.get(path)[0] == 200
        for _ in range(fault.rivals):
            processes.start(*one_cpu, "sh", "-c", "while :; do :; done")
        for path in fault.send.split():
            shop.send(path)
        return agent.wait_snapshots()[0] if fault.kind else agent.snapshot()


def record_program(processes, fault, errors):
    program = processes.start(*fault.command, stderr=errors, cwd=processes.scratch)
    assert program.stdout.readline() == "ready\n"
    agent = start_agent(processes, fault, program.pid)
    time.sleep(HISTORY)
    print(file=program.stdin, flush=True)
    return agent.wait_snapshots()[0]


def record(processes, fault, partner_address, database):
    """Returns the snapshot, which lies in the processes' scratch folder."""
    with open(processes.scratch / "errors.txt", "wb") as errors:
        if fault.command:
            return record_program(processes, fault, errors)
        return record_shop(processes, fault, errors, [partner_address, database])


def explain(source, *options):
    return json.loads(flightrec("explain", source, "--json", *options).stdout)
