"""The agent under the system call filters of its unit."""

import ctypes
import errno
import os
import struct
from pathlib import Path

from harness.faults import require_private_mounts
from harness.orders import Orders, numbers, orders_command
from harness.program import dump

OPENAT2 = 437


def refuse_openat2():
    """As RestrictSUIDSGID does, since a filter cannot see that call's mode."""
    load_number, jump_if_equal, give, with_errno, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, OPENAT2), (give, 0, 0, with_errno | errno.ENOSYS)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, (give, 0, 0, allow)]))
    set_seccomp, filter_mode = 22, 2
    assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, struct.pack("HP", 4, ctypes.addressof(code))) == 0


def test_links_in_a_container_s_tmpdir_are_followed_within_the_container(processes, scratch):
    require_private_mounts()
    private = scratch / "private"
    private.mkdir()
    script = f"""mount -t tmpfs none {private} && cd {private} && mkdir -p real/tmp &&
        ln -s {private}/relative absolute && ln -s {"../" * 9}{private}/./real relative && exec "$@" """
    environment = os.environ | {"TMPDIR": f"{private}/absolute/../real/tmp"}
    app = Orders(processes.start("unshare", "--mount", "sh", "-c", script, "sh", *orders_command(), env=environment))
    agent = processes.agent("--pid", app.pid, "--provider", "Acme-Orders", preexec_fn=refuse_openat2)
    assert "Seccomp:\t2" in Path(f"/proc/{agent.process.pid}/status").read_text()
    agent.wait_attached(app.pid)
    app.do("ticks 3")
    assert numbers(dump(agent.snapshot())) == [1, 2, 3]
