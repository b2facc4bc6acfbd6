"""The `output` cause for containers, which need control groups and so a machine to themselves."""

import pytest

from harness.guest import Guest
from harness.program import PROGRAM, require_tool

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

SCRIPT = r"""
export FLIGHTREC_DIR=/tmp/agent
trap '[ $? = 0 ] || cat /out/log' EXIT
mkdir -p /etc/containers /var/tmp /var/log/containers /var/log/pods /dev/shm /tmp/root/bin
echo root:x:0:0::/:/bin/sh > /etc/passwd
printf '%032d\n' 1 > /etc/machine-id
printf '[engine]\nno_pivot_root = true\n' > /etc/containers/containers.conf
cp /bin/busybox /tmp/root/bin/sh
words='trap "echo chatter; printf \"last \" >&2; sleep 1; echo words >&2; echo end >&2; exit" TERM; echo earlier >&2
    while :; do sleep 0.2; done'

contain() {
    id=$(podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none --runtime crun run --detach \
        --network host --pidfile /tmp/pid "$@" --rootfs /tmp/root /bin/sh -c "$words")
    pid=$(cat /tmp/pid)
    rm /tmp/pid
}
watch_its_end() {
    flightrec run -s kernel.enabled=no -s user.size=2MB -s snapshots.min_free=0 -s snapshots.after=0 \
        -s snapshots.collect=none -s snapshots.cooldown=0 -s triggers.timeout=30s -s causes.record=output \
        --pid $pid -e 'on("process.exit", { pid = '$pid' }):snapshot()' 2>>/out/log &
    wait_for flightrec snapshot
    kill $pid
    wait $!
    cp /tmp/agent/snapshots/*-inline/output/$pid-* /out/$1
    rm -r /tmp/agent
}

contain --rm --log-driver k8s-file
watch_its_end podman

# The kubelet's link, to a log in the same format.
contain --log-driver k8s-file --log-opt path=/var/log/pods/0.log
ln -s /var/log/pods/0.log /var/log/containers/shop_default_app-$id.log
watch_its_end kubernetes

systemd-journald 2>/dev/null &
wait_for test -S /run/systemd/journal/socket
contain --log-driver journald
watch_its_end journal

# Docker's group and log are only imitated.
id=$(printf '%064d' 7)
mkdir -p /sys/fs/cgroup/docker-$id.scope /var/lib/docker/containers/$id
mkfifo /tmp/errors
while read line; do
    printf '{"log":"chatter\\n","stream":"stdout"}\n{"log":"%s\\n","stream":"stderr"}\n' "$line"
done < /tmp/errors > /var/lib/docker/containers/$id/$id-json.log &
sh -c "echo \$\$ > /sys/fs/cgroup/docker-$id.scope/cgroup.procs; $words" 2>/tmp/errors &
pid=$!
watch_its_end docker
"""


def test_a_container_s_log_is_read_where_its_runtime_keeps_it(scratch):
    tools = [require_tool(name) for name in ("podman", "crun", "conmon", "journalctl")]
    out = Guest(scratch, programs=[PROGRAM, *tools, "/lib/systemd/systemd-journald"]).run(SCRIPT)
    for name in ("podman", "kubernetes", "docker"):
        assert (out / name).read_text() == "last words\nend\n", name
    assert (out / "journal").read_text().split()[-3:] == ["last", "words", "end"]
    assert "chatter" not in (out / "journal").read_text()
