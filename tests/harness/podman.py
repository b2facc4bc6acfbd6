"""Podman and crun on this machine's kernel. Their state lies on a tmpfs in a private mount namespace, and their control
groups below the test's own."""

import json
import shutil
import subprocess
from pathlib import Path

from harness.agent import unique_name
from harness.faults import require_private_mounts
from harness.program import PATIENCE, require_tool

SET_UP = r"""
set -e
for folder in /run /dev/shm /var/lib /var/log /var/tmp; do mount -t tmpfs none $folder; done
mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing || true
# crun takes either version of control groups, but not both at once.
if grep '^[^ ]* /sys/fs/cgroup/[^ ]* cgroup ' /proc/mounts > /run/groups; then
    umount --recursive /sys/fs/cgroup
    mount -t tmpfs none /sys/fs/cgroup
    while read -r _ point _ options _; do mount --mkdir -t cgroup -o $options cgroup $point; done < /run/groups
fi
cat > /run/containers.conf <<END
[containers]
default_ulimits = []
log_driver = "k8s-file"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
END
echo ready
exec cat
"""


class Podman:
    def __init__(self):
        require_private_mounts()
        for name in ("podman", "crun", "conmon", "nsenter"):
            require_tool(name)
        self.group = unique_name("flightrec-test-")
        line = ["unshare", "--mount", "--cgroup", "sh", "-c", SET_UP]
        self.holder = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.holder.stdout.readline() == "ready\n"
        self.root = Path(f"/proc/{self.holder.pid}/root")
        self.inside = ["nsenter", f"--target={self.holder.pid}", "--mount", "--cgroup"]

    def __call__(self, *words, status=0):
        line = [*self.inside, "env", "CONTAINERS_CONF=/run/containers.conf", "podman", "--storage-driver=vfs", *words]
        result = subprocess.run(list(map(str, line)), capture_output=True, text=True, timeout=4 * PATIENCE)
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def build(self, name, containerfile, context):
        self("build", "--network=none", "--tag", name, "--file", containerfile, context)

    def import_machine(self, name, scratch):
        """An image with nothing but links into /usr. `run` it with this machine's mounted there."""
        root = scratch / name
        (root / "tmp").mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        for folder in ("bin", "lib", "lib64"):
            (root / folder).symlink_to(f"usr/{folder}")
        self("import", shutil.make_archive(root, "tar", root), name)

    def run(self, *words, status=0):
        usual = ["--network=host", "--pull=never", "--cgroups=no-conmon", f"--cgroup-parent=/{self.group}"]
        return self("run", *usual, *words, status=status)

    def inspect(self, name):
        return json.loads(self("inspect", "--type=container", name).stdout)[0]

    def remove_all(self):
        """Newest first, since one may use an older one's namespaces. An agent gets the time to remove its sessions."""
        for name in reversed(self("ps", "--all", "--quiet", "--sort=created").stdout.split()):
            self("rm", "--force", f"--time={int(PATIENCE)}", name)

    def close(self):
        try:
            self.remove_all()
        finally:
            groups = self.root / "sys/fs/cgroup"
            for top in [*groups.glob(self.group), *groups.glob(f"*/{self.group}")]:
                for folder in sorted(top.glob("**/"), reverse=True):
                    folder.rmdir()
            self.holder.communicate()
