"""A program that poses as a .NET runtime and misbehaves: python -m harness.impostor MODE.

It prints "ready" once its socket is in TMPDIR, and "served" when a session has had all that it will get.
With `delay SOCKET` it stands in front of a real runtime, and holds up its streams for a second at a time.
"""

import contextlib
import itertools
import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path

from harness.nettrace import INT64, Stream, description

STARTED = b"DOTNET_IPC_V1\0" + struct.pack("<HBBHQ", 28, 0xFF, 0, 0, 1)


def ticks(stream, *numbers):
    return stream.events(*((1, time.monotonic_ns(), struct.pack("<q", number)) for number in numbers))


def misbehave(mode):
    if mode == "babble":
        yield b"HTTP/1.1 400 Bad Request\r\n\r\n"
        return
    stream = Stream()
    yield STARTED + stream.head() + stream.metadata(description(1, "Impostor", "Tick", [(INT64, "n")]))
    yield ticks(stream, 1, 2, 3)
    if mode == "garbage":
        yield bytes(range(7, 256)) * 100
    elif mode == "future":
        yield stream.events((1, time.monotonic_ns() + 10**15, bytes(8)))
    elif mode == "pose":
        yield stream.metadata(description(2, "FlightRec", "mark", []))
        yield stream.events((2, time.monotonic_ns(), b""))
    elif mode == "huge":
        yield stream.block(b"EventBlock", bytes(2 << 20))
    elif mode == "metadata":
        for first in itertools.count(2, 20):
            numbers = range(first, first + 20)
            yield stream.metadata(*(description(number, "Impostor", f"{number}{'x' * 2000}") for number in numbers))
    elif mode == "torn":
        yield ticks(stream, 4, 5, 6)[:-9]


def serve(listener, mode):
    first = listener.accept()[0]
    first.recv(65536)
    with contextlib.suppress(OSError):
        for part in misbehave(mode):
            first.sendall(part)
    print("served", flush=True)
    threading.Event().wait()


def relay(client, path):
    with contextlib.suppress(OSError), client, socket.socket(socket.AF_UNIX) as runtime:
        runtime.connect(path)
        runtime.sendall(client.recv(65536))
        client.sendall(runtime.recv(len(STARTED)))
        while data := runtime.recv(65536):
            time.sleep(max(0, 1 - time.monotonic() % 2))
            client.sendall(data)


def delay(listener, path):
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0], path), daemon=True).start()


def main():
    start = Path("/proc/self/stat").read_text().rsplit(")", 1)[1].split()[19]
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{os.environ['TMPDIR']}/dotnet-diagnostic-{os.getpid()}-{start}-socket")
    listener.listen(64)
    behaviour = delay if sys.argv[1] == "delay" else serve
    threading.Thread(target=behaviour, args=(listener, sys.argv[-1]), daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
