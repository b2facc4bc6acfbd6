"""Shop, a real ASP.NET Core service on loopback. Its paths are listed in tests/apps/Shop/Program.cs."""

import http.client
import os
import select

import pytest

from harness.conda import conda_prefix
from harness.dotnet import dotnet_app
from harness.program import PATIENCE, require_tool

# For the fixture `shop`.
on_each_runtime = pytest.mark.parametrize(
    "shop", [None, pytest.param(8, marks=pytest.mark.slow)], ids=["installed", "8"], indirect=True
)


def shop_command(version=None):
    """On the installed runtime, or with version=8 on conda-forge's ASP.NET Core 8."""
    host = conda_prefix(f"dotnet-aspnetcore={version}") / "lib/dotnet/dotnet" if version else require_tool("dotnet")
    return [host, dotnet_app("Shop")]


class Shop:
    """`process` is the service, or an agent that runs it as COMMAND."""

    def __init__(self, process):
        self.process = process
        self.unfinished = []
        assert select.select([process.stdout], [], [], PATIENCE)[0], "Shop does not start"
        word, pid, port = process.stdout.readline().split()
        assert word == "ready"
        self.pid, self.port = int(pid), int(port)

    def send(self, path):
        """Starts a request and does not wait for it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request("GET", path)
        self.unfinished.append(connection)
        return connection

    def get(self, path):
        """The status and body."""
        connection = self.send(path)
        response = connection.getresponse()
        answer = response.status, response.read().decode()
        self.unfinished.remove(connection)
        connection.close()
        return answer


def start_shop(processes, version=None):
    return Shop(processes.start(*shop_command(version), env=os.environ | {"TMPDIR": str(processes.scratch)}))
