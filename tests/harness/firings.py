"""What rules made of a run: the reasons in its snapshots, and what a source gives when a log is replayed."""

from harness.program import flightrec, json_lines, manifest, wait_until

PROMISED_SECONDS = 10


def run_recipe(processes, name, *arguments, params=None, **options):
    settings = [word for pair in (params or {}).items() for word in ("--set", "%s=%s" % pair)]
    return processes.agent(name, *settings, *arguments, **options)


def reasons(snapshot):
    return [firing["reason"] for firing in manifest(snapshot)["firings"]]


def assert_silent_after(agent, rule, seen):
    """Waits until the rule has seen this many events, which must not have fired it."""
    wait_until(lambda: agent.rule(rule)["seen"] >= seen, f"{rule} to see {seen} events")
    assert agent.rule(rule)["fired"] == 0, agent.log()


def replayed(log, source, template, *arguments):
    """The template, filled in for each event that the Lua expression gives."""
    script = f'{source}:snapshot({{ reason = "{template}", cooldown = "0", max = "unlimited" }})'
    result = flightrec("replay", "--json", "-e", script, "--from", log, *arguments)
    return [firing["reason"] for firing in json_lines(result.stdout)]


def rules_on(*sources):
    return " ".join(f"{source}:each(function() end)" for source in sources)


def assert_told(agent, expected, kind="problems"):
    """`expected` holds, for each sentence that must be there, its parts."""

    def missing():
        sentences = agent.status()[kind]
        return [parts for parts in expected if not any(all(part in each for part in parts) for each in sentences)]

    try:
        wait_until(lambda: not missing(), "the reasons", PROMISED_SECONDS)
    except AssertionError:
        assert missing() == [], agent.status()
    why = agent.ask("why").stdout
    assert [parts for parts in expected if not all(part in why for part in parts)] == []
    assert kind != "problems" or not agent.status()["healthy"]
