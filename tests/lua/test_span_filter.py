"""Spans that the host keeps from Lua change no firing and no count."""

import random

import pytest

from harness.timeline import edge, event, exit_of

RULES = """
span("http.request", { path = "/a*", except = { path = "/ab" } }):slower("100ms"):snapshot("slow {path}")
span("http.request"):slower("3s"):snapshot("hung {path}")
span("http.request", { status = "5*", except = { pid = 8 } }):by("pid"):count(3, "1s"):snapshot("failing {pid}")
"""
# One rule that the host cannot judge makes it hand on every span of the source.
READS_ALL = 'span("http.request"):each(function() end)'


def requests(seed):
    dice = random.Random(seed)
    events = [edge(0), exit_of(11.5, 9), edge(30)]
    for number in range(1, 4000):
        start, pid = dice.randrange(20_000_000), dice.choice([7, 8, 9])
        duration = dice.choices([dice.randrange(60_000), 100_000, dice.randrange(5_000_000), None], [96, 1, 2, 1])[0]
        header = {"pid": pid, "activity": f"{number:08x}-0000-0000-0000-000000000000"}
        fields = {"method": dice.choices(["GET", "CONNECT"], [50, 1])[0], "path": dice.choice(["/a", "/ab", "/b"])}
        if pid == 9 and start > 11_500_000:
            continue
        events.append(event(start / 1e6, "Microsoft.AspNetCore.Hosting/RequestStart", **header, **fields))
        if duration is not None:
            for name in ["UnhandledException"] * (dice.random() < 0.05) + ["RequestStop"]:
                events.append(event((start + duration) / 1e6, f"Microsoft.AspNetCore.Hosting/{name}", **header))
    return sorted(events, key=lambda each: each["time"])


@pytest.mark.parametrize("seed", range(3))
def test_rules_fire_and_count_as_when_lua_sees_every_span(timeline, seed):
    def outcome(script):
        *firings, why = timeline.firings(script, requests(seed), "--why")
        steps = [step for rule in why["rules"][:3] for step in rule["steps"]]
        slowest = [step["nearest_miss"] for step in steps if step["step"].startswith("still running")]
        return sorted((each["time"], each["reason"]) for each in firings), [step["count"] for step in steps], slowest

    filtered = outcome(RULES)
    assert filtered == outcome(RULES + READS_ALL)
    assert {reason.split()[0] for _, reason in filtered[0]} == {"slow", "hung", "failing"}
