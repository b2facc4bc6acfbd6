"""Store, a real ASP.NET Core service with OpenTelemetry, SignalR and databases. See tests/apps/Store."""

import contextlib
import http.client
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness.dotnet import dotnet_app
from harness.program import PATIENCE, wait_until
from harness.shop import Shop, shop_command


def store_command(version=None, **options):
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return [shop_command(version)[0], dotnet_app("Store"), *words]


class Store(Shop):
    def send(self, path, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request("GET", path, headers=headers or {})
        self.unfinished.append(connection)
        return connection

    def text(self, path, headers=None):
        """The body of an answer that must be 200."""
        with contextlib.closing(self.send(path, headers)) as connection:
            response = connection.getresponse()
            body = response.read().decode()
        assert response.status == 200, (path, response.status, body)
        return body


def start_store(processes, version=None, **options):
    environment = os.environ | {"TMPDIR": str(processes.scratch)}
    store = Store(processes.start(*store_command(version, **options), env=environment))
    store.text("/ok")  # The first request compiles the whole pipeline.
    return store


@contextlib.contextmanager
def postgresql():
    """Debian's PostgreSQL, on a socket in a folder of its own. Yields Npgsql's connection string."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="flightrec-pg-") as folder:
        if user:
            shutil.chown(folder, "nobody")
        create = [programs / "initdb", "--no-sync", "--auth=trust", "--username=store", "--no-locale", folder]
        subprocess.run(create, check=True, capture_output=True, **user)
        serve = [programs / "postgres", "-D", folder, "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL, **user) as server:
            try:
                ask = [programs / "pg_isready", "-q", "-h", folder, "-U", "store"]
                wait_until(lambda: subprocess.run(ask).returncode == 0, "PostgreSQL to answer")
                yield f"Host={folder};Username=store;Database=postgres;Command Timeout=0"
            finally:
                server.send_signal(signal.SIGQUIT)  # This ends its queries too.
