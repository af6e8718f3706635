"""Order between streams, kept as vector clocks, and the `stream-race` check.

Work runs at once, in the order that the host asks for it. What a GPU would be free to overlap is worked out here:
two pieces of work race when neither is ordered before the other and one writes a byte that the other touches.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import Names, on_line, sentence, title
from cuda_clinic.findings import Access, Finding, other_lines

Action = Literal["read", "write", "atomic"]
Clock = dict[int, int]  # for each stream's id, how much of its work comes before
VERBS: dict[Action, str] = {"read": "reads", "write": "writes", "atomic": "updates"}
_PENDING_KEPT = 256


@dataclass(frozen=True)
class Use:
    """The bytes of one allocation that a piece of work reads or writes."""

    allocation: Allocation
    action: Action
    start: int
    stop: int
    mask: np.ndarray | None = None  # one bool for each byte from start to stop; None means all of them

    def clashes(self, other: "Use") -> bool:
        start, stop = max(self.start, other.start), min(self.stop, other.stop)
        if self.allocation is not other.allocation or start >= stop or self.action == other.action != "write":
            return False
        masks = [use.mask[start - use.start : stop - use.start] for use in (self, other) if use.mask is not None]
        return not masks or bool((masks[0] & masks[-1]).any())


@dataclass(eq=False)
class Stream:
    """A queue of work. A blocking stream and the default stream (id 0) wait for each other."""

    id: int
    blocking: bool = True
    clock: Clock = field(default_factory=dict)


@dataclass(frozen=True)
class _Work:
    stream: Stream
    number: int
    what: str
    line: int | None
    uses: Sequence[Use]


def join(clock: Clock, other: Clock) -> None:
    """Move `clock` on until all that comes before `other` comes before it too."""
    for stream, number in other.items():
        clock[stream] = max(clock.get(stream, 0), number)


class Streams:
    """The streams of one device. An event is just the Clock that `record` returns."""

    def __init__(self, names: Names, report: Callable[[Finding], None]) -> None:
        self.default = Stream(0)
        self.on_submit: Callable[[Stream, str, int | None, Sequence[Use]], None] | None = None  # told of all work
        self._names = names
        self._report = report
        self._count = 0
        self._host: Clock = {}  # what the host has waited for
        self._blocking: Clock = {}  # all work in blocking streams, with what it waited for
        self._all: Clock = {}
        self._pending: deque[_Work] = deque(maxlen=_PENDING_KEPT)

    def create(self, blocking: bool = True) -> Stream:
        self._count += 1
        return Stream(self._count, blocking)

    def submit(self, stream: Stream, what: str, line: int | None, uses: Sequence[Use]) -> None:
        """Queue work, such as "the copy" or "kernel `add`", and report the races that it has."""
        self._catch_up(stream)
        number = stream.clock[stream.id] = stream.clock.get(stream.id, 0) + 1
        work = _Work(stream, number, what, line, uses)
        for earlier in reversed(self._pending):
            if earlier.number > stream.clock.get(earlier.stream.id, 0) and self._check(earlier, work):
                break
        self._pending.append(work)
        self._publish(stream)
        if self.on_submit:
            self.on_submit(stream, what, line, uses)

    def record(self, stream: Stream) -> Clock:
        """An event after all the work now in a stream."""
        self._catch_up(stream)
        self._publish(stream)
        return dict(stream.clock)

    def wait(self, stream: Stream, event: Clock) -> None:
        """Make a stream's later work wait for an event."""
        join(stream.clock, event)
        self._publish(stream)

    def synchronize(self, event: Clock | None = None) -> None:
        """The host waits for an event, or for the whole device. For a stream, pass `record(stream)`."""
        join(self._host, self._all if event is None else event)
        unfinished = [work for work in self._pending if work.number > self._host.get(work.stream.id, 0)]
        self._pending = deque(unfinished, maxlen=_PENDING_KEPT)

    def _catch_up(self, stream: Stream) -> None:
        join(stream.clock, self._host)
        if stream.blocking:
            join(stream.clock, self._blocking if stream is self.default else self.default.clock)

    def _publish(self, stream: Stream) -> None:
        join(self._all, stream.clock)
        if stream.blocking:
            join(self._blocking, stream.clock)

    def _check(self, earlier: _Work, later: _Work) -> bool:
        clashes = ((old, new) for new in later.uses for old in earlier.uses if old.clashes(new))
        clash = next(clashes, None)
        if clash:
            self._report(self._finding(earlier, later, *clash))
        return clash is not None

    def _finding(self, earlier: _Work, later: _Work, old: Use, new: Use) -> Finding:
        first, second = self._names.stream(earlier.stream.id), self._names.stream(later.stream.id)
        memory = title(self._names, new.allocation)
        lines = [
            "two streams use the same memory in no fixed order",
            sentence(f"{earlier.what}{on_line(earlier.line)} {VERBS[old.action]} {memory} in {first}"),
            sentence(f"{later.what}{on_line(later.line)} {VERBS[new.action]} it in {second}"),
            "Nothing makes the second wait for the first, and work in different streams may overlap.",
        ]
        return Finding(
            "stream-race",
            "error",
            later.line,
            "\n".join(lines),
            related_lines=other_lines(later.line, [earlier.line]),
            accesses=(Access(first, old.action, earlier.line), Access(second, new.action, later.line)),
        )
