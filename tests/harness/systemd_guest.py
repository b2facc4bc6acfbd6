"""A guest whose first process is this machine's systemd. The script runs as a service of its own."""

from pathlib import Path

import pytest

from harness.guest import INIT, Guest
from harness.program import require_tool

SYSTEMD = Path("/lib/systemd/systemd")
SET_UP, SCRIPT = INIT.split("cd /tmp\n")

# systemd needs a root that is a mount of its own, to confine services in copies of it.
SWITCH_ROOT = f"""
mkdir -p /root-fs && mount -t tmpfs -o mode=755 root /root-fs
for name in $(ls / | grep -vxE 'proc|sys|dev|root-fs'); do cp -a /$name /root-fs/; done
mkdir -p /root-fs/proc /root-fs/sys /root-fs/dev /root-fs/var/lib /root-fs/etc/systemd/system
exec switch_root /root-fs {SYSTEMD} --unit=script.service --log-target=console --show-status=no
"""

TEXTS = {
    "/init": SET_UP + SWITCH_ROOT,
    "/etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/os-release": "ID=guest\n",
    "/run-script": "export PATH=/usr/local/bin:/bin\ncd /tmp\n" + SCRIPT,
    "/lib/systemd/system/script.service": "[Service]\nExecStart=/bin/sh -c 'sh /run-script > /dev/console 2>&1'\n",
    **{f"/lib/systemd/system/{name}.target": "[Unit]\n" for name in ("sysinit", "basic", "multi-user", "shutdown")},
}


class SystemdGuest(Guest):
    def __init__(self, scratch, programs=(), files=None):
        if not SYSTEMD.exists():
            pytest.skip("systemd is not installed")
        files = dict(files or {})
        files |= {str(path): path for path in (SYSTEMD, *SYSTEMD.parent.glob("systemd-executor"))}
        for name, text in TEXTS.items():
            files[name] = Path(scratch) / Path(name).name
            files[name].write_text(text)
        super().__init__(scratch, [*programs, require_tool("systemctl")], files)
