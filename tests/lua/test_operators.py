"""Each operator on typed timelines: what must fire and what must not, at exact times."""

import pytest

from harness.timeline import NANOSECOND, edge, event, exact, exit_of, nanoseconds, seconds_of

SPAN = 'span{ start = "A/Start", stop = "A/Stop", key = "Id" }'
OTHER = 'span{ start = "B/Start", stop = "B/Stop", key = "Id" }'
VALUE = 'on("A/E"):value("v")'


def start(seconds, key=1, provider="A", **values):
    return event(seconds, f"{provider}/Start", Id=key, **values)


def stop(seconds, key=1, provider="A", **values):
    return event(seconds, f"{provider}/Stop", Id=key, **values)


def other(begins, ends, key=1, **values):
    return [start(begins, key, "B", **values), stop(ends, key, "B", **values)]


def samples(*values, **header):
    return [event(second, v=value, **header) for second, value in enumerate(values)]


def metric(seconds, name, value, **header):
    return event(seconds, "flightrec/metric", name=name, value=value, **header)


def at(*times):
    return [exact(time) for time in times]


class TestSpan:
    def test_has_its_length_and_the_fields_of_both_ends(self, timeline):
        events = [start(1, url="/a", status=0), stop(1.25, status=500)]
        assert timeline.told(SPAN, "{ms} {url} {status}", events) == [(1.25, "250 /a 500")]

    def test_pairs_only_within_a_process(self, timeline):
        events = [start(0, pid=1), start(1, pid=2), stop(3, pid=2), stop(4, pid=3), stop(5, pid=1)]
        assert timeline.told(SPAN, "{pid} {ms}", events) == [(3, "2 2000"), (5, "1 5000")]

    def test_pairs_by_thread(self, timeline):
        events = [start(0, 1, tid=7), start(1, 2, tid=8), stop(2, 3, tid=7)]
        assert timeline.told(SPAN.replace("Id", "tid"), "{ms}", events) == [(2, "2000")]

    def test_pairs_by_activity_without_a_key(self, timeline):
        first, second = (f"0000000{n}-0000-0000-0000-000000000000" for n in (1, 2))
        events = [start(0, activity=first), start(1, activity=second), stop(3, activity=first), stop(4)]
        assert timeline.told('span{ start = "A/Start", stop = "A/Stop" }', "{ms}", events) == [(3, "3000")]

    def test_a_second_start_replaces_the_first(self, timeline):
        assert timeline.told(SPAN, "{ms}", [start(0), start(2), stop(3), stop(4)]) == [(3, "1000")]

    def test_ends_may_be_streams(self, timeline):
        chain = 'span{ start = on("A/E", { up = true }), stop = on("A/E", { up = false }), key = "pid" }'
        assert timeline.told(chain, "{ms}", [event(0, pid=1, up=True), event(2, pid=1, up=False)]) == [(2, "2000")]

    def test_an_exit_retires_it(self, timeline):
        assert timeline.times(SPAN, [start(0, pid=5), exit_of(1, 5), stop(2, pid=5)]) == []


class TestSlower:
    CHAIN = SPAN + ':slower("2s")'

    @pytest.mark.parametrize("stopped, fires", [(2.9, False), (3, False), (3 + NANOSECOND, True), (60, True)])
    def test_boundary(self, timeline, stopped, fires):
        expected = [(3, "2000")] if fires else []
        assert timeline.told(self.CHAIN, "{ms}", [start(1), stop(stopped), edge(99)]) == expected

    @pytest.mark.parametrize("end, times", [(2 - NANOSECOND, []), (2, [2]), (99, [2])])
    def test_a_span_that_never_ends_fires_once_time_gets_there(self, timeline, end, times):
        assert timeline.times(self.CHAIN, [start(0), edge(end)]) == times

    def test_an_exit_retires_only_that_process(self, timeline):
        events = [start(0, pid=1), start(0.5, pid=2), start(0.6, 2, pid=1), exit_of(1, 1), edge(9)]
        assert timeline.told(self.CHAIN, "{pid}", events) == [(2.5, "2")]

    def test_a_filter_before_it_sees_the_start(self, timeline):
        events = [start(0, 1, url="/a"), start(1, 2, url="/checkout"), edge(9)]
        assert timeline.times(SPAN + ':where{ url = "/check*" }:slower("2s")', events) == [3]

    def test_lines_out_of_order(self, timeline):
        assert timeline.times(self.CHAIN, [edge(9), stop(1.5), start(4, 2), start(0)]) == [6]

    @pytest.mark.slow
    def test_a_hundred_thousand_open_spans_all_count(self, timeline):
        events = [start(exact(key) / 10**5, key) for key in range(100_000)]
        assert timeline.times(self.CHAIN + ':count(100000, "1m")', [*events, edge(9)]) == at(2.99999)


class TestCount:
    CHAIN = 'on("A/E"):count(3, "10s")'

    @pytest.mark.parametrize(
        "times, fired",
        [
            ([0, 1], []),
            ([0, 5, 10], [10]),
            ([0, 5, 10 + NANOSECOND], []),
            ([0, 8, 11, 12], [12]),
            ([0, 1, 2, 3, 4, 5, 6], [2, 5]),
            ([4, 4, 4], [4]),
            ([12, 0, 11, 8], [12]),
        ],
    )
    def test_window(self, timeline, times, fired):
        assert timeline.times(self.CHAIN, [event(time) for time in times]) == fired

    def test_by_key(self, timeline):
        events = [event(second, pid=pid) for second, pid in enumerate([1, 2, 1, 2, 3, 1, 2])]
        assert timeline.told('on("A/E"):by("pid"):count(3, "10s")', "{pid} {count}", events) == [(5, "1 3"), (6, "2 3")]

    def test_events_without_the_key_count_together(self, timeline):
        assert timeline.times('on("A/E"):by("pid"):count(2, "10s")', [event(0), event(1, pid=1), event(2)]) == [2]

    @pytest.mark.parametrize("by", [':by("pid", "q")', ':by("pid"):by("q")'])
    def test_by_two_fields(self, timeline, by):
        events = [event(0, pid=1, q="a"), event(1, pid=1, q="b"), event(2, pid=2, q="a"), event(3, pid=1, q="a")]
        assert timeline.times(f'on("A/E"){by}:count(2, "10s")', events) == [3]

    def test_evidence_is_the_burst(self, timeline):
        [firing] = timeline.firings(self.CHAIN + ":snapshot()", [event(t) for t in (0, 8, 11, 12)], "--evidence")
        assert [seconds_of(each["time"]) for each in firing["evidence"]] == [8, 11, 12]

    def test_evidence_of_a_large_burst_is_bounded(self, timeline):
        script = 'on("A/E"):count(500, "1h"):snapshot()'
        [firing] = timeline.firings(script, [event(second) for second in range(500)], "--evidence")
        times = [seconds_of(each["time"]) for each in firing["evidence"]]
        assert (len(times), times[-1]) == (100, 499)


class TestMissing:
    CHAIN = 'on("A/E"):missing("5s")'

    @pytest.mark.parametrize(
        "times, fired",
        [([], []), ([1], [6]), ([1, 6], [11]), ([1, 6 + NANOSECOND], [6, 11 + NANOSECOND]), ([20, 1], [6, 25])],
    )
    def test_silences(self, timeline, times, fired):
        assert timeline.times(self.CHAIN, [edge(0), *map(event, times), edge(60)]) == fired

    @pytest.mark.parametrize("times, fired", [([], [5]), ([5], [10]), ([7], [5, 12])])
    def test_from_start(self, timeline, times, fired):
        chain = 'on("A/E"):by("pid"):missing("5s", { from_start = true })'
        assert timeline.times(chain, [edge(0), *(event(time, pid=1) for time in times), edge(60)]) == fired

    def test_an_exit_retires_its_key(self, timeline):
        events = [event(0, pid=1), event(1, pid=2), exit_of(2, 1), edge(60)]
        assert timeline.told('on("A/E"):by("pid"):missing("5s")', "{pid}", events) == [(6, "2")]

    def test_a_heartbeat_that_dies_with_its_process_is_missed(self, timeline):
        assert timeline.times(self.CHAIN, [event(0, pid=1), exit_of(2, 1), edge(60)]) == [5]


class TestAboveAndBelow:
    @pytest.mark.parametrize("step, sign", [("above(10", 1), ("below(-10", -1)])
    @pytest.mark.parametrize(
        "hold, values, fired",
        [
            ("", [5, 10, 11, 12, 10, 11], [2, 5]),
            (', "2s"', [11, 11, 5, 11, 11], []),
            (', "2s"', [5, 11, 11, 11, 11, 11, 5, 11, 11, 11], [3, 9]),
            (', "1500ms"', [11, 11, 11], [2]),
        ],
    )
    def test_runs(self, timeline, step, sign, hold, values, fired):
        assert timeline.times(f"{VALUE}:{step}{hold})", samples(*(sign * value for value in values))) == fired

    def test_a_sample_without_a_number_is_no_sample(self, timeline):
        assert timeline.times(VALUE + ':above(10, "3s")', samples(11, "n/a", None, "12")) == [3]

    def test_each_process_is_a_series_of_its_own(self, timeline):
        events = [metric(t, "process.cpu", value, pid=pid) for t in range(4) for pid, value in ((1, 95), (2, 5))]
        assert timeline.told('metric("process.cpu"):above(90, "2s")', "{pid} {value}", events) == [(2, "1 95")]

    def test_a_threshold_may_be_a_size(self, timeline):
        events = [metric(t, "process.memory", 2**31 + t, pid=1) for t in (0, 1)]
        assert timeline.times('metric("process.memory"):above("2GB")', events) == [1]

    def test_a_threshold_may_be_a_duration(self, timeline):
        assert timeline.times(SPAN + ':above("1.5s")', [start(0), stop(1.5), start(2), stop(3.75)]) == [3.75]


class TestDuring:
    CHAIN = f'{SPAN}:slower("1s"):during({OTHER}:slower("10s"))'

    @pytest.mark.parametrize(
        "begins, ends, fired",
        [
            (21, 23, [30]),  # It qualified first, and the other later.
            (35, 37, [36]),  # The other qualified first.
            (39.5, 42, [40.5]),  # The other has ended meanwhile.
            (40, 42, [41]),
            (40 + NANOSECOND, 42, []),
            (5, 20, [30]),
            (5, 20 - NANOSECOND, []),
            (5, 99, [30]),
            (21, 21.5, []),
        ],
    )
    def test_overlap(self, timeline, begins, ends, fired):
        assert timeline.times(self.CHAIN, [start(begins), stop(ends), *other(20, 40), edge(99)]) == fired

    def test_the_other_must_qualify(self, timeline):
        assert timeline.times(self.CHAIN, [start(21), stop(23), *other(20, 29), edge(99)]) == []

    def test_fires_once_however_many_it_overlaps(self, timeline):
        assert timeline.times(self.CHAIN, [start(21), *other(20, 40), *other(22, 50, 2), edge(99)]) == [30]

    def test_may_come_before_slower(self, timeline):
        chain = f'{SPAN}:during({OTHER}:slower("10s")):slower("1s")'
        assert timeline.times(chain, [start(35), stop(37), *other(20, 40), edge(99)]) == [36]

    def test_an_event_within_a_span_that_never_ends(self, timeline):
        assert timeline.times(f'on("A/E"):during({OTHER})', [event(1), start(2, 1, "B"), event(3)]) == [3]

    def test_a_filter_on_the_stop_makes_it_wait_for_that(self, timeline):
        events = [start(0, 1, "B"), event(1), stop(2, 1, "B", status=500), *other(3, 5), event(4)]
        assert timeline.times(f'on("A/E"):during({OTHER}:where{{ status = 500 }})', events) == [2]

    def test_an_excursion_is_an_interval(self, timeline):
        events = [*samples(1, 20, 20, 20, 1, 1), *(event(time, "C/E") for time in (0.5, 1.5, 3.5, 4.5))]
        assert timeline.times(f'on("C/E"):during({VALUE}:above(10, "2s"))', events) == [3, 3.5]

    def test_by_key(self, timeline):
        events = [*other(0, 9, pid=1), event(1, pid=2), event(2, pid=1)]
        assert timeline.times(f'on("A/E"):by("pid"):during({OTHER})', events) == [2]

    def test_evidence_holds_both(self, timeline):
        events = [start(21), stop(23), *other(20, 40)]
        [firing] = timeline.firings(self.CHAIN + ":snapshot()", events, "--evidence")
        assert [each["provider"] for each in firing["evidence"]] == ["B", "A"]


class TestPercentile:
    @pytest.mark.parametrize("percent, value", [(0, "1"), (50, "5"), (90, "9"), (91, "10"), (100, "10")])
    def test_nearest_rank(self, timeline, percent, value):
        events = [*samples(*range(10, 0, -1)), edge(10)]
        assert timeline.told(f'{VALUE}:percentile({percent}, "10s")', "{value}", events) == [(10, value)]

    def test_periods_are_half_open_and_empty_ones_give_nothing(self, timeline):
        events = [edge(0), event(1, v=1), event(10, v=2), event(45, v=3), edge(50 - NANOSECOND)]
        assert timeline.told(VALUE + ':percentile(100, "10s")', "{value}", events) == [(10, "1"), (20, "2")]

    def test_min(self, timeline):
        chain = VALUE + ':percentile(50, "3s", { min = 3 })'
        assert timeline.told(chain, "{value} of {count}", [*samples(1, 2, 3, 4, 5), edge(9)]) == [(3, "2 of 3")]

    def test_feeds_later_steps_by_key(self, timeline):
        events = [*samples(1, 1, pid=1), *samples(9, 9, pid=2), edge(5)]
        assert timeline.told(VALUE + ':by("pid"):percentile(50, "2s"):above(5)', "{pid}", events) == [(2, "2")]


class TestRises:
    @pytest.mark.parametrize(
        "values, fired",
        [
            ([10] * 10 + [30], []),
            ([10] * 10 + [31], [10]),
            ([10] * 10 + [31, 40, 10, 31], [10, 13]),
            ([10, 99], []),  # No baseline yet.
            ([100] * 20 + [10] * 10 + [31], [30]),  # The baseline slides.
            ([10, 10, 999, 10, 10, 10, 10, 10, 10, 10, 31], [10]),  # A median, not a mean.
        ],
    )
    def test_against_the_median(self, timeline, values, fired):
        assert timeline.times(VALUE + ':rises(3, "10s")', samples(*values)) == fired


class TestWorst:
    def test_what_enters_the_top(self, timeline):
        assert timeline.times(VALUE + ":worst(2)", samples(5, 3, 3, 4, 1, 9, 5)) == [0, 1, 3, 5]

    def test_least(self, timeline):
        assert timeline.times(VALUE + ":worst(2, { least = 4 })", samples(3, 4, 3, 9)) == [1, 3]

    def test_skips_cooldown_and_max(self, timeline):
        firings = timeline.firings(VALUE + ':worst(2):snapshot({ cooldown = "1h", max = "1/day" })', samples(1, 2, 3))
        assert [each["suppressed"] for each in firings] == [False] * 3


class TestTime:
    def test_every_counts_from_the_first_event_to_the_last(self, timeline):
        assert timeline.times('every("2s")', [edge(1), edge(7)]) == [3, 5, 7]

    def test_time_begins_where_the_agent_started(self, timeline):
        assert timeline.times('every("2s")', [edge(0), event(3, "flightrec/started"), edge(7)]) == [5, 7]

    def test_an_event_runs_before_a_deadline_of_the_same_time(self, timeline):
        script = 'every("1s"):each(function() note("tick") end) on("A/E"):each(function() note("event") end)'
        assert timeline.notes(script, [edge(0), event(1)]) == ["event", "tick"]

    def test_ties_hold_across_batches(self, timeline):
        events = [start(0), *[edge(2)] * 20_000, stop(2)]
        assert timeline.times(SPAN + ':slower("2s")', events) == []

    def test_recent_forgets(self, timeline):
        script = """local seen = recent("10s")
            on("A/E"):each(function(e) note(seen[e.k], #seen) seen[e.k] = false end)"""
        events = [event(0, k="a"), event(10, k="a"), event(15, k="b"), event(20 + NANOSECOND, k="a")]
        assert timeline.notes(script, events) == ["nil 0", "false 1", "nil 1", "nil 1"]

    def test_recent_can_be_listed_cleared_and_filled_while_loading(self, timeline):
        script = """local seen = recent("10s") seen.a, seen.b = 1, 2 seen.b = nil
            on("A/E"):each(function() for key, value in pairs(seen) do note(key, value) end end)"""
        assert timeline.notes(script, [event(0), event(11)]) == ["a 1"]


class TestLoss:
    @pytest.mark.parametrize(
        "session, where, begins, ends, uncertain",
        [
            ("user", "runtime", 1.5, 1.6, True),
            ("user", "runtime", 0, 0.9, False),
            ("user", "runtime", 3.1, 4, False),
            ("kernel", "kernel", 1.5, 1.6, False),
            ("user", "tap", 1.5, 1.6, False),
        ],
    )
    def test_a_loss_meanwhile_makes_a_firing_uncertain(self, timeline, session, where, begins, ends, uncertain):
        fields = {"session": session, "where": where, "from": nanoseconds(begins), "to": nanoseconds(ends)}
        [firing] = timeline.firings(SPAN + ':slower("2s"):snapshot()', [start(1), event(5, "flightrec/loss", fields)])
        assert firing.get("uncertain", False) == uncertain
