"""Planted faults, each recorded once with a recipe, and what `explain` should say of them."""

import concurrent.futures
import contextlib
import dataclasses
import http.client
import http.server
import json
import os
import random
import threading
import time
import urllib.parse

from harness.agent import Processes
from harness.dotnet import dotnet_app
from harness.program import BUILD, flightrec
from harness.shop import Shop, shop_command

TRIAGE = "triage limit=1s lock=700ms"
ORDINARY = ["/browse", "/stock", "/reviews", "/rows"]
HISTORY = 1.5  # Seconds of ordinary traffic before the fault.
AT_ONCE = 3


@dataclasses.dataclass
class Fault:
    name: str
    kind: str | None  # None for a healthy run.
    culprit: str | None  # A part of it.
    send: str = ""  # Paths that are asked for at once, and not waited for.
    before: str = ""  # Paths that are asked for first, one after the other.
    recipe: str = TRIAGE  # With its params.
    early: str = ""  # The same, before the agent starts.
    says: str = ""  # What the summary or the details must hold too.
    also: tuple = ()  # Other culprits that were planted with it.
    kernel: bool = True
    call: str = ""  # The culprit when it is made after an await, with none of the application's frames on its stack.
    history: float = HISTORY
    is_hungry: bool = False  # It needs a CPU, so no two such run at once.
    rivals: int = 0  # Other processes that spin on its one CPU.
    command: tuple = ()  # Another program than the shop. It begins its fault at a line on standard input.

    def is_named_by(self, finding):
        words = " ".join([finding["summary"], *finding["details"]])
        culprit = finding["culprit"]
        planted = [each for each in (self.culprit, self.call) if each]
        has_culprit = any(each in culprit for each in planted) if culprit else not planted
        return finding["kind"] == self.kind and has_culprit and self.says in words

    def misleads(self, finding):
        """Whether it is sure of something that was not planted."""
        is_planted = any(each in (finding["culprit"] or "") for each in self.also)
        return finding["confidence"] == "high" and not is_planted and not dataclasses.replace(
            self, says="").is_named_by(finding)


# Each list is one process's life. What cannot be mended stays, among the next fault's bystanders.
FIRST = [
    (None, [
        Fault("healthy", None, None, history=5),
        Fault("loop", "cpu", "Acme.Reports.Render", "/report", is_hungry=True),
        Fault("lock-across-call", "lock", "Acme.Prices.Refresh", "/checkout " * 3, "/refresh", says="/feed"),
        Fault("semaphore", "wait", "Acme.Exports.Admit", "/export", says="semaphore"),
        Fault("slow-query", "database", "Acme.Orders.History", "/history", says="order_history", call="order_history"),
        Fault("leak", "memory", "Acme.Audit.Remember", "/audit", recipe="high-memory limit=400MB"),
        Fault("unhandled", "crash", "Acme.Nightly.Settle", "/nightly", says="the batch is already closed"),
    ]),
    (None, [
        Fault("sleep", "wait", "Acme.Legacy.Poll", "/legacy", says="sleeping", kernel=False),
        Fault("retry-storm", "downstream", "Acme.Payments.Charge", "/pay",
              says="/charge, which failed with status 503", call="/charge"),
        Fault("connection-leak", "pool", "Acme.Taxes.Rate", "/tax /tax", "/tax /tax/hold", early="/tax", says="/rate",
              call="/rate"),
        Fault("stuck-file", "io", "Acme.Invoices.ReadTemplate", "/invoice", says="template.html"),
        Fault("spinning-thread", "cpu", "Acme.Indexer.Rebuild", "/reindex", recipe="busy-thread hold=4s limit=10",
              is_hungry=True),
        Fault("sync-over-async", "starvation", "Acme.Profiles.Load", "/profile " * 30),
        Fault("stack-overflow", "crash", "Acme.Tree.Depth", "/tree", recipe="crash", says="stack overflow"),
    ]),
    (8, [
        Fault("healthy-8", None, None, history=5, kernel=False),
        Fault("hung-call", "downstream", "Acme.Shipping.Quote", "/ship", recipe="slow-request limit=1s", call="/quote"),
        Fault("failing-request", "exception", "Acme.Coupons.Discount", "/coupon " * 5, recipe="http-errors",
              says="KeyNotFoundException"),
        Fault("lock-across-work", "lock", "Acme.Sessions.Compact", "/login", "/compact", "slow-request limit=1s",
              also=("Acme.Sessions.Compact",), is_hungry=True),
        Fault("deadlock", "deadlock", "Acme.Accounts.", "/debit /credit", recipe="lock-contention"),
        Fault("fail-fast", "crash", "Acme.Ledger.Verify", "/ledger", recipe="crash", says="does not balance",
              kernel=False),
    ]),
    (None, [
        Fault("logged-error", "log", "Acme.Mailer", "/mail", recipe="log-errors", says="The relay refused 3 messages"),
        Fault("many-queries", "database", "Acme.Orders.Lines", "/lines", says="queries", call="order_line"),
        Fault("forced-collection", "gc", "Acme.Graph.Trim", "/trim", early="/graph", recipe="gc-pause limit=25ms",
              is_hungry=True),
        Fault("large-objects", "gc", "Acme.Thumbnails.Resize", "/thumbnails", recipe="gc-pause limit=25ms",
              says="large objects", is_hungry=True),
        Fault("native-fault", "crash", "Acme.Codec.Decode", "/codec?broken=true", early="/codec?broken=false",
              recipe="crash", says="SIGSEGV", history=5),
    ]),
    (None, [
        Fault("lost-await", "await", None, "/approval"),
        Fault("busy-host", "throttled", "other processes", "/resize", "/resize " * 3, "slow-request limit=1s",
              is_hungry=True, rivals=12),
        Fault("regex", "cpu", "Acme.Search.Validate", "/search", says="regular expression", is_hungry=True),
    ]),
]
# These were written after the analysers.
LATER = [
    (None, [
        Fault("convoy", "lock", "Acme.Tickets.Print", "/ticket " * 14),
        Fault("lock-across-query", "lock", "Acme.Inventory.Recount", "/available", "/recount", says="recount"),
        Fault("quadratic", "cpu", "Acme.Newsletter.Deduplicate", "/subscribers", is_hungry=True),
        Fault("failing-call", "downstream", "Acme.Fraud.Screen", "/screen " * 5, recipe="http-errors", says="502",
              call="/score"),
        Fault("three-way-deadlock", "deadlock", "Acme.Transfers.Move", "/balance", "/transfers"),
    ]),
    (None, [
        Fault("reader-writer", "lock", "Acme.Rates.Reload", "/convert", "/reload"),
        Fault("full-queue", "wait", "Acme.Outbox.Enqueue", "/notify", recipe="slow-request limit=1s"),
        Fault("database-pool", "pool", "Acme.Loyalty.Points", "/points", "/enrol /enrol", early="/points"),
        Fault("small-leak", "memory", "Acme.Watchers.", "/watch", recipe="high-memory limit=330MB"),
    ]),
    (None, [
        Fault("double-free", "crash", "release_order", recipe="crash",
              command=(BUILD / "tests" / "apps" / "refunds" / "refunds",)),
    ]),
]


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
            while not ended.wait(pace.uniform(0.005, 0.035)):
                for path in ORDINARY:
                    shop.get(path)

    ended, pace = threading.Event(), random.Random(1)
    threading.Thread(target=browse, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextlib.contextmanager
def rivals(processes, pid, count):
    """Has a process share one CPU with others that spin."""

    def confine(cpus):
        for tid in os.listdir(f"/proc/{pid}/task") if count else []:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(tid), cpus)

    cpus = os.sched_getaffinity(0)
    confine({min(cpus)})
    spin = ["taskset", "-c", min(cpus), "sh", "-c", "while :; do :; done"]
    spinning = [processes.start(*spin, start_new_session=True) for _ in range(count)]
    yield
    for process in spinning:
        process.kill()
    confine(cpus)


def start_faults(processes, addresses, dotnet=None, is_traced=False):
    with contextlib.suppress(FileExistsError):
        os.mkfifo(processes.scratch / "template.html")
    environment = os.environ | {"TMPDIR": str(processes.scratch), "FAULTS_TRACED": str(int(is_traced))}
    command = [shop_command(dotnet)[0], dotnet_app("Faults"), *addresses, processes.scratch]
    with open(processes.scratch / "errors.txt", "ab") as errors:
        shop = Shop(processes.start(*command, stderr=errors, env=environment, start_new_session=True))
    for path in ORDINARY:
        assert shop.get(path)[0] == 200
    return shop


def start_agent(processes, fault, pid):
    recipe, *params = fault.recipe.split()
    settings = ["-s", "user.size=32MB", "-s", "kernel.size=16MB", "-s", "snapshots.after=600ms"]
    return processes.agent(recipe, *(f"--set={each}" for each in params), "--pid", pid, *settings, folder=fault.name,
                           kernel=fault.kernel)


def record_in_shop(processes, shop, fault, cpu):
    for path in fault.early.split():
        assert shop.get(path)[0] == 200
    agent = start_agent(processes, fault, shop.pid)
    agent.wait_attached(shop.pid)
    with ordinary_traffic(shop):
        time.sleep(fault.history)
        with cpu if fault.is_hungry else contextlib.nullcontext():
            for path in fault.before.split():
                assert shop.get(path)[0] == 200
            with rivals(processes, shop.pid, fault.rivals):
                for path in fault.send.split():
                    shop.send(path)
                snapshot = agent.wait_snapshots()[0] if fault.kind else agent.snapshot()
            agent.process.terminate()
            if fault.kind != "crash":
                shop.get("/mend")
    agent.wait()
    return snapshot


def record_program(processes, fault):
    with open(processes.scratch / f"{fault.name}.txt", "wb") as errors:
        program = processes.start(*fault.command, stderr=errors, cwd=processes.scratch)
    assert program.stdout.readline() == "ready\n"
    agent = start_agent(processes, fault, program.pid)
    time.sleep(fault.history)
    print(file=program.stdin, flush=True)
    return agent.wait_snapshots()[0]


def record(lives, folder, addresses):
    """Returns each fault with its snapshot, which lies in the folder."""

    def live(number):
        (dotnet, faults), processes = lives[number], Processes(folder / str(number))
        processes.scratch.mkdir()
        try:
            if faults[0].command:
                return [(fault, record_program(processes, fault)) for fault in faults]
            shop = start_faults(processes, addresses, dotnet)
            return [(fault, record_in_shop(processes, shop, fault, cpu)) for fault in faults]
        finally:
            processes.end_all()

    cpu = threading.Lock()
    # Other tests' load is not to be a second fault. A thread's priority goes to all that it starts.
    with concurrent.futures.ThreadPoolExecutor(AT_ONCE, initializer=os.nice, initargs=[-10]) as pool:
        return [each for life in pool.map(live, range(len(lives))) for each in life]


def explain(*arguments):
    return json.loads(flightrec("explain", "--json", *arguments).stdout)
