"""The operators against naive models, on seeded random timelines. Times are whole seconds, so that ties abound."""

import math
import random
import statistics

import pytest

from harness.timeline import edge, event, exit_of

END = 700
SPAN = 'span{{ start = "{0}/Start", stop = "{0}/Stop", key = "Id" }}'
KEYED = 'on("A/E"):by("pid"):value("v")'


@pytest.fixture(params=range(6))
def chance(request):
    return random.Random(request.param)


def fired(timeline, chance, chain, reason, events):
    """Lines of different times are shuffled; those of one time keep their order."""
    places = {}
    lines = sorted([edge(0), *events, edge(END)], key=lambda each: places.setdefault(each["time"], chance.random()))
    return sorted(timeline.told(chain, reason, lines))


def draw_samples(chance, value=None):
    value = value or (lambda: chance.randint(0, 9))
    return [(time, chance.randint(1, 4), value()) for time in sorted(chance.choices(range(600), k=500))]


def series(samples):
    for pid in {pid for _, pid, _ in samples}:
        yield str(pid), [(time, value) for time, owner, value in samples if owner == pid]


def as_events(samples):
    return [event(time, pid=pid, v=value) for time, pid, value in samples]


def draw_spans(chance, count, longest):
    """Each is (id, pid, start, stop); some never stop."""
    starts = enumerate(chance.choices(range(600), k=count))
    lengths = (chance.randint(0, longest) if chance.random() < 0.98 else math.inf for _ in range(count))
    return [(key, chance.randint(1, 4), time, time + length) for (key, time), length in zip(starts, lengths)]


def span_events(provider, spans):
    starts = [event(begins, f"{provider}/Start", Id=key, pid=pid) for key, pid, begins, _ in spans]
    return starts + [event(ends, f"{provider}/Stop", Id=key, pid=pid) for key, pid, _, ends in spans if ends <= END]


def test_slower(timeline, chance):
    spans, limit = draw_spans(chance, 400, 12), chance.randint(1, 10)
    exits = [(chance.randrange(600) + 0.5, chance.randint(1, 4)) for _ in range(40)]
    expected = [
        (begins + limit, str(key))
        for key, pid, begins, ends in spans
        if ends > begins + limit and not any(owner == pid and begins < time < begins + limit for time, owner in exits)
    ]
    events = span_events("A", spans) + [exit_of(*each) for each in exits]
    assert expected
    assert fired(timeline, chance, f'{SPAN.format("A")}:slower("{limit}s")', "{Id}", events) == sorted(expected)


def test_count(timeline, chance):
    samples, wanted, window = draw_samples(chance), chance.randint(1, 6), chance.randint(8, 25)
    expected = []
    for pid, points in series(samples):
        counted = []
        for time, _ in points:
            counted.append(time)
            if sum(time - earlier <= window for earlier in counted) >= wanted:
                expected.append((time, pid))
                counted = []
    assert expected
    chain = f'{KEYED}:count({wanted}, "{window}s")'
    assert fired(timeline, chance, chain, "{pid}", as_events(samples)) == sorted(expected)


def test_missing(timeline, chance):
    samples, limit = draw_samples(chance), chance.randint(2, 12)
    expected = []
    for pid, points in series(samples):
        times = [time for time, _ in points]
        expected += [(time + limit, pid) for time, later in zip(times, [*times[1:], END]) if later > time + limit]
    assert fired(timeline, chance, f'{KEYED}:missing("{limit}s")', "{pid}", as_events(samples)) == sorted(expected)


@pytest.mark.parametrize("name, sign", [("above", 1), ("below", -1)])
def test_levels(timeline, chance, name, sign):
    samples, threshold, hold = draw_samples(chance), chance.randint(3, 6), chance.randint(0, 8)
    expected = []
    for pid, points in series(samples):
        runs = [[]]
        for time, value in points:
            runs[-1].append(time) if sign * value > sign * threshold else runs.append([])
        for run in runs:
            expected += [(time, pid) for time in run if time - run[0] >= hold][:1]
    chain = f'{KEYED}:{name}({threshold}, "{hold}s")'
    assert expected
    assert fired(timeline, chance, chain, "{pid}", as_events(samples)) == sorted(expected)


@pytest.mark.parametrize("is_keyed", [False, True])
def test_during(timeline, chance, is_keyed):
    own, others = draw_spans(chance, 200, 6), [span for span in draw_spans(chance, 30, 20) if span[3] <= END]
    expected = []
    for key, pid, begins, ends in own:
        qualified = [
            since + 12
            for _, owner, since, until in others
            if until - since > 12 and since <= ends and begins <= until and (owner == pid or not is_keyed)
        ]
        if ends - begins > 2 and qualified:
            expected.append((max(begins + 2, min(qualified)), str(key)))
    by = ':by("pid")' if is_keyed else ""
    chain = f'{SPAN.format("A")}{by}:slower("2s"):during({SPAN.format("B")}:slower("12s"))'
    assert expected
    assert fired(timeline, chance, chain, "{Id}", span_events("A", own) + span_events("B", others)) == sorted(expected)


def test_percentile(timeline, chance):
    samples = draw_samples(chance, lambda: chance.choice([1, 1, -1, 0]) * round(math.exp(chance.uniform(0, 9))))
    percent, period = chance.choice([0, 25, 50, 90, 99, 100]), chance.choice([20, 100])
    expected = {}
    for pid, points in series(samples):
        for ends in range(period, END + 1, period):
            if values := sorted(value for time, value in points if ends - period <= time < ends):
                expected[ends, pid] = values[max(0, math.ceil(percent * len(values) / 100) - 1)]
    told = fired(timeline, chance, f'{KEYED}:percentile({percent}, "{period}s")', "{pid} {value}", as_events(samples))
    assert len(told) == len(expected)
    assert {(time, text.split()[0]): float(text.split()[1]) for time, text in told} == pytest.approx(expected, rel=0.01)


def test_rises(timeline, chance):
    samples, baseline = draw_samples(chance, lambda: chance.randint(1, 20)), chance.choice([20, 60])
    expected = []
    for pid, points in series(samples):
        was_high = False
        for position, (time, value) in enumerate(points):
            window = [earlier for when, earlier in points[:position] if time - when <= baseline]
            is_high = time - points[0][0] >= baseline / 2 and window and value > 1.5 * statistics.median(window)
            if is_high and not was_high:
                expected.append((time, pid))
            was_high = is_high
    assert expected
    chain = f'{KEYED}:rises(1.5, "{baseline}s")'
    assert fired(timeline, chance, chain, "{pid}", as_events(samples)) == sorted(expected)


def test_worst(timeline, chance):
    samples, size = draw_samples(chance, lambda: chance.randint(0, 200)), chance.randint(1, 8)
    expected = [
        (time, str(value))
        for position, (time, _, value) in enumerate(samples)
        if sum(earlier >= value for _, _, earlier in samples[:position]) < size
    ]
    chain = f'on("A/E"):value("v"):worst({size})'
    assert fired(timeline, chance, chain, "{v}", as_events(samples)) == sorted(expected)


def test_recent(timeline, chance):
    samples, ttl = draw_samples(chance), chance.randint(1, 6)
    chain = f"""local last = recent("{ttl}s")
        on("A/E"):where(function(e) local v = last[e.pid] last[e.pid] = e.v return v and v < e.v end)"""
    expected = []
    for pid, points in series(samples):
        pairs = zip(points, points[1:])
        expected += [(time, pid) for (when, old), (time, new) in pairs if time - when <= ttl and old < new]
    assert expected
    assert fired(timeline, chance, chain, "{pid}", as_events(samples)) == sorted(expected)
