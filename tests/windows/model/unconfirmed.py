"""What no document settles. Each default is the likelier answer."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Unconfirmed:
    switch_finalises_header: bool = True
    switch_loses_events: bool = False  # Of other writers, caught in the middle of it. They are counted.
    switch_adds_rundown: bool = False
    switch_restarts_counts: bool = True  # The new file's sequence numbers and EventsLost.
    switch_keeps_stacks: bool = True  # Those of kernel events.
    stack_filter: bool = True  # Stacks for chosen ids only; if not, it is refused.
    flush_updates_header: bool = False
    count_exceeds_ring: bool = True  # BuffersWritten, after a wrap.
    capture_state_needs_enable: bool = False  # Directly before it, or it reaches no provider.
    capture_state_needs_host: bool = False  # It fails when no process has the provider.
    tap_sees_manifests: bool = True  # A manifest that one session asked for goes to all that have the provider.
    live_rundown: str = "works"  # Or "refused", or "silent": success, and no records.
    millisecond_timer: bool = True  # Mode bit 0x10; if not, it is refused.
    stopped_name_lingers: bool = False  # The first start after a stop finds the name still taken.
    backlog_buffers: int = 4096  # The real-time backing file.

    @classmethod
    def other_sides(cls):
        """Each point's other answers, one at a time."""
        flipped = [{name: not value} for name, value in vars(cls()).items() if isinstance(value, bool)]
        return flipped + [{"live_rundown": "refused"}, {"live_rundown": "silent"}, {"backlog_buffers": 256}]

    @classmethod
    def harsh(cls):
        """The other side of every point at once."""
        return replace(cls(), **{name: value for side in cls.other_sides() for name, value in side.items()})
