"""Recording a whole machine beside one process of it. The machine is an emulated guest, so only ratios hold."""

import json

from bench.measure import column, report, stage
from harness.guest import Guest
from harness.program import PROGRAM

FEW, MANY, STARTS, IDLE_SECONDS = 30, 300, 200, 10
SCOPES = {"no agent": None, "one target": "--pid $target", "the whole machine": ""}

SCRIPT = f"""
cpu_of() {{ for pid in "$@"; do cat /proc/$pid/task/*/schedstat; done | awk '{{ ns += $1 }} END {{ print ns + 0 }}'; }}
now() {{ awk '{{ print $1 }}' /proc/uptime; }}
measure() {{
    agents=$(pidof flightrec || true)
    before=$(cpu_of $agents)
    sleep {IDLE_SECONDS}
    after=$(cpu_of $agents)
    began=$(now)
    for turn in $(seq {STARTS}); do /bin/true; done
    echo "[\\"$1\\", $2, $before, $after, $began, $(now)]" >> /out/results
}}
sleep 9999 &
target=$!
"""
WITH_AGENT = """
flightrec run triage --dir /tmp/agent -s kernel.size=8MB -s user.size=32MB -s snapshots.min_free=0 {options} &
wait_for flightrec mark --dir /tmp/agent ready
sleep 4
measure "{scope}" {count}
flightrec stop --dir /tmp/agent
"""


def machine_scope():
    script = SCRIPT
    for count, added in ((FEW, FEW), (MANY, MANY - FEW)):
        script += f"for turn in $(seq {added}); do sleep 9999 & done\n"
        for scope, options in SCOPES.items():
            step = 'measure "{scope}" {count}\n' if options is None else WITH_AGENT
            script += step.format(scope=scope, options=options, count=count)
    with stage() as processes:
        lines = (Guest(processes.scratch, [PROGRAM]).run(script) / "results").read_text().splitlines()
    samples = {
        f"{scope}, {count} processes": [((after - before) / IDLE_SECONDS / 1e7, (ended - began) * 1000 / STARTS)]
        for scope, count, before, after, began, ended in map(json.loads, lines)
    }
    few, many = (f"the whole machine, {count} processes" for count in (FEW, MANY))
    slowdown = (many, "<=", None, f"no agent, {MANY} processes")
    report("Emulated ms to start and end a process, with triage", column(samples, 1), slowdown)
    recorded = {name: values for name, values in column(samples, 0).items() if not name.startswith("no agent")}
    targets = (many, "<=", 10, few), (many, "<=", None, f"one target, {MANY} processes")
    report("The agent's emulated CPU in % of a core, while all are idle", recorded, *targets)
