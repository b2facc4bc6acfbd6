"""Anyone may call the keeper's port. The test stands in the agent's place."""

import os
import socket
import struct
from pathlib import Path

from harness.program import PATIENCE, PROGRAM

HELD, EXECUTED, EXITED, RUNTIME_WAITS, RELEASE = range(5)
MESSAGE = struct.Struct("iiq")


def port_of(keeper):
    links = {os.readlink(descriptor) for descriptor in Path(f"/proc/{keeper.pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/unix").read_text(errors="replace").splitlines()]
    return next(row[7] for row in rows if len(row) == 8 and f"socket:[{row[6]}]" in links)


def greet(port, number):
    caller = socket.socket(socket.AF_UNIX)
    caller.connect(port)
    caller.settimeout(PATIENCE)
    caller.sendall(b"ADVR_V1\0" + number.to_bytes(26, "little"))
    return caller


def test_strangers_can_neither_fail_the_start_nor_hide_the_exit(processes):
    ours, its = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    front, to_front = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, front:
        with its, to_front:
            channels = [its.fileno(), to_front.fileno()]
            keeper = processes.start(PROGRAM, "keeper", *channels, "none", "--", "cat", pass_fds=channels)
        ours.settimeout(PATIENCE)
        assert MESSAGE.unpack(ours.recv(MESSAGE.size))[0] == HELD
        port = port_of(keeper)
        for number in range(100):
            greet(port, number).close()
        ours.send(MESSAGE.pack(RELEASE, 0, 0))
        assert MESSAGE.unpack(ours.recv(MESSAGE.size))[:2] == (EXECUTED, 0)

        for number in range(100, 1000):
            greet(port, number).close()
        with greet(port, 1000) as last:
            assert last.recv(64).startswith(b"DOTNET_IPC_V1")
        keeper.stdin.close()
        assert keeper.wait(PATIENCE) == 0
        messages = [MESSAGE.unpack(packet) for packet in iter(lambda: ours.recv(MESSAGE.size), b"")]
        assert messages[0][0] == RUNTIME_WAITS and messages[-1][:2] == (EXITED, 0)
