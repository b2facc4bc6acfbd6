"""Typed timelines for rules: events at seconds from an origin, replayed through the real program."""

import datetime
import json
from fractions import Fraction

from harness.program import flightrec, json_lines

ORIGIN = datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc)
ORIGIN_NS = int(ORIGIN.timestamp()) * 10**9
NANOSECOND = Fraction(1, 10**9)
UNLIMITED = ["-s", "snapshots.cooldown=0", "-s", "snapshots.max=unlimited"]
HEADER = {"pid", "tid", "process", "activity", "session"}


def exact(seconds):
    return Fraction(str(seconds))


def nanoseconds(seconds):
    return ORIGIN_NS + int(exact(seconds) * 10**9)


def time_text(seconds):
    whole, part = divmod(int(exact(seconds) * 10**9), 10**9)
    return f"{ORIGIN + datetime.timedelta(seconds=whole):%Y-%m-%dT%H:%M:%S}.{part:09}Z"


def seconds_of(text):
    whole = datetime.datetime.fromisoformat(text[:19] + "+00:00") - ORIGIN
    return int(whole.total_seconds()) + int(text[20:29]) * NANOSECOND


def event(seconds, name="A/E", /, fields=None, **values):
    """Header names among the values go to the header, and the rest to the payload."""
    provider, _, name = name.partition("/")
    header = {key: values.pop(key) for key in HEADER & set(values)}
    return {"time": time_text(seconds), "provider": provider, "event": name, **header, "fields": fields or values}


def edge(seconds):
    """An event that no rule reads, where time is to begin or end."""
    return event(seconds, "Other/Edge")


def exit_of(seconds, pid):
    return event(seconds, "flightrec/process.exit", pid=pid, cause="ok", code=0)


def write_lines(path, events):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(each) + "\n" for each in events)
    return path


class Timeline:
    def __init__(self, folder):
        self.path = folder / "events.jsonl"

    def run(self, script, events, *options, status=0):
        write_lines(self.path, events)
        return flightrec("replay", "--from", self.path, "--json", *UNLIMITED, *options, "-e", script, status=status)

    def firings(self, script, events, *options):
        return json_lines(self.run(script, events, *options).stdout)

    def times(self, chain, events, *options):
        """When a rule made of this chain and :snapshot() fires."""
        return [seconds_of(each["time"]) for each in self.firings(chain + ":snapshot()", events, *options)]

    def told(self, chain, reason, events, *options):
        """The same, each with its reason."""
        firings = self.firings(f'{chain}:snapshot({{ reason = "{reason}" }})', events, *options)
        return [(seconds_of(each["time"]), each["reason"]) for each in firings]

    def notes(self, script, events, *options):
        prefix = "flightrec: inline: "
        lines = self.run(script, events, *options).stderr.splitlines()
        return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]

    def why(self, script, events, *options):
        return self.firings(script, events, "--why", *options)[-1]["rules"]
