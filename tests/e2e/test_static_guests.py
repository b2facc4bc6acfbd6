"""The static programs in guests: on arm64, and on the oldest kernel that Debian serves."""

import json

import pytest

from harness.guest import ARM64, OLDEST, Guest
from harness.kernel import CALL, WORKLOAD, assert_trace_cmd_agrees, numbers_in
from harness.program import dump, flightrec, manifest
from harness.samples import BURNERS, folded, group_in, has_run, require_root, thread_groups
from harness.static import compile_app, static_program

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

BARE = ["-fomit-frame-pointer"]
SIGNED = [*BARE, "-mbranch-protection=standard"]  # As RHEL 9 and Ubuntu 24.04 build theirs.
WITHOUT_RULES = ["-Wl,--no-eh-frame-hdr"]  # As .NET's code is.
READINGS = {"dump": ["dump", "--json"], "show": ["show"], "folded": ["export", "--format", "folded", "-o", "-"]}
RULES = f"""\
on("kernel/{CALL}", {{ fd = 0xFFFFFFFE, offset = 1 }}):each(function() while true do end end)
on("kernel/{CALL}", {{ fd = 0xFFFFFFFE, offset = 2 }})
  :where(function(e) return #string.rep("x", e.offset * 1000000) == 2000000 end)
  :snapshot("signal {{offset}}")
"""
SCRIPT = """
uname -rm > /out/system
small="-s kernel.size=1MB -s user.size=4MB -s snapshots.min_free=0 -s snapshots.after=0 -s kernel.events=process"
has_snapshot() { ls -d $FLIGHTREC_DIR/snapshots/2*; }

export FLIGHTREC_DIR=/tmp/calls
mkfifo calls.in burner.in pipe
flightrec run $small -s kernel.events=CALL -s causes.record=none -s user.probe=/usr/local/bin/workload:shop:order \\
    -s triggers.timeout=1s /rules.lua -- workload < calls.in > calls.out 2> /out/log &
exec 3> calls.in
wait_for grep ready calls.out
printf 'calls 500\\norders 3\\nsignal 2\\n' >&3
wait_for has_snapshot
cp -r $(has_snapshot) /out/calls
for pid in $(pidof flightrec); do
    if grep -q worker /proc/$pid/cmdline; then cp /proc/$pid/status /out/worker; fi
done
echo "signal 1" >&3
wait_for grep "rules.lua:1: timed out" /out/log
exec 3>&-
wait

for burner in /usr/local/bin/burner_*; do
    name=${burner##*/}
    export FLIGHTREC_DIR=/tmp/$name
    flightrec run $small -s causes.record=samples -s causes.sample_rate=99 -s causes.budget=100% crash \\
        -- $burner < burner.in > $name.out &
    exec 3> burner.in
    wait_for grep ready $name.out
    printf 'deadlock\\nread /tmp/pipe\\nburn 700\\n' >&3
    wait_for sh -c "[ \\$(grep -c done $name.out) = 3 ]"
    flightrec snapshot > taken
    mv $(cat taken) /out/$name
    echo segfault >&3
    wait
    cp -r $(has_snapshot) /out/$name.crash
done

for snapshot in /foreign /out/calls /out/burner_bare; do
    flightrec dump --json $snapshot > /out/${snapshot##*/}.dump
    flightrec show $snapshot > /out/${snapshot##*/}.show
done
flightrec export --format folded -o - /foreign > /out/foreign.folded
flightrec export --format folded -o - /out/burner_bare > /out/burner_bare.folded
""".replace("CALL", CALL)


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """A snapshot of this machine, for the guests to read."""
    require_root()
    folder = tmp_path_factory.mktemp("foreign")
    settings = ["kernel.size=1MB", "user.size=4MB", "snapshots.min_free=0", "snapshots.after=0"]
    settings += ["kernel.events=process", "causes.record=samples", "causes.sample_rate=99"]
    options = [word for text in settings for word in ("-s", text)]
    flightrec("run", "--dir", folder, *options, "crash", "--", BURNERS["bare"], "burn 300", "abort", status=None)
    (snapshot,) = (folder / "snapshots").glob("2*")
    return snapshot


def arm64_programs(folder):
    apps = [("workload", "workload", []), ("burner", "burner_bare", BARE), ("burner", "burner_signed", SIGNED)]
    apps.append(("burner", "burner_framed", WITHOUT_RULES))
    return [compile_app("aarch64-linux-gnu-gcc", app, folder / name, *flags) for app, name, flags in apps]


@pytest.fixture(scope="module", params=["aarch64", "x86_64"])
def out(request, tmp_path_factory, foreign):
    machine, folder = request.param, tmp_path_factory.mktemp("static")
    system, apps = (ARM64, arm64_programs(folder)) if machine == "aarch64" else (OLDEST, [WORKLOAD, BURNERS["bare"]])
    (folder / "rules.lua").write_text(RULES)
    files = {f"/foreign/{path.relative_to(foreign)}": path for path in foreign.rglob("*") if path.is_file()}
    files["/rules.lua"] = folder / "rules.lua"
    out = Guest(folder, [static_program(machine), *apps], files, system=system).run(SCRIPT)
    release, reported = (out / "system").read_text().split()
    assert reported == machine and (system is ARM64 or release.startswith("5.10."))
    return out


def burners(out):
    found = [path for path in out.glob("burner_*") if not path.suffix]
    assert found
    return found


def test_the_kernel_session(out):
    assert numbers_in(dump(out / "calls")) == list(range(1, 501))
    assert_trace_cmd_agrees(out / "calls" / "kernel.dat")


def test_usdt_arguments(out):
    orders = [event["fields"] for event in dump(out / "calls") if event["event"] == "order"]
    assert [(each["arg1"], each["arg2_text"], each["arg3"]) for each in orders] == [
        (number, f"/orders/{number}", -number) for number in (1, 2, 3)
    ]


def test_a_script_is_confined_and_an_endless_one_is_stopped(out):
    status = dict(line.split(":\t", 1) for line in (out / "worker").read_text().splitlines() if ":\t" in line)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapEff"], 16)) == ("1", "2", 0)
    assert "0" not in status["Uid"].split()
    assert [firing["reason"] for firing in manifest(out / "calls")["firings"]] == ["signal 2"]
    assert "rules.lua:1: timed out" in (out / "log").read_text()


def test_samples_have_whole_stacks(out):
    for snapshot in burners(out):
        stacks = folded(snapshot)
        burning = {stack: count for stack, count in stacks.items() if {"mix", "read_zero"} & set(stack)}
        assert sum(burning.values()) > 20, stacks
        assert all(stack[0] == "_start" and has_run(stack, "main", "obey", "burn") for stack in burning), burning
        # Without rules, the caller of a function that keeps no frame is passed over.
        assert any(has_run(stack, "burn", "heavy", "mix") for stack in burning) or snapshot.name == "burner_framed"
        # Emulated, the loader takes long enough to be sampled.
        assert any(frame.startswith("ld-linux") for stack in stacks for frame in stack), stacks
        assert any(has_run(stack, "burn", "in_kernel") and "vfs_read" in " ".join(stack) for stack in stacks), stacks


def test_blocked_threads_and_a_crash_have_their_stacks(out):
    for snapshot in burners(out):
        groups = thread_groups(snapshot)
        assert any(has_run(group["stack"], "take_both", "transfer") for group in groups), groups
        assert "/tmp/pipe" in json.dumps(group_in(groups, "read_pipe"))
        crashed = group_in(thread_groups(snapshot.with_suffix(".crash")), "corrupt")
        assert crashed["signal"] == 11 and has_run(crashed["stack"], "corrupt", "obey", "main")


def test_snapshots_read_the_same_on_either_machine(out, foreign):
    for name, snapshot in {"foreign": foreign, "calls": out / "calls", "burner_bare": out / "burner_bare"}.items():
        for suffix, command in READINGS.items():
            if (name, suffix) != ("calls", "folded"):
                there = (out / f"{name}.{suffix}").read_text()
                here = flightrec(*command, snapshot).stdout
                assert there and there == here
