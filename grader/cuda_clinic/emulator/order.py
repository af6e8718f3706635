"""The order of a device's work, as a graph. Every operation on it takes about the same time however large it is."""

from dataclasses import dataclass
from enum import IntEnum

WINDOW = 2048  # a point can tell whether a piece of work comes before it for this many of the latest
_WINDOW_MASK = (1 << WINDOW) - 1


class Known(IntEnum):
    """What the host knows of a point."""

    NOTHING = 0
    ANNOUNCED = 1  # a host function has run after it
    FINISHED = 2  # the host has waited for it


@dataclass(eq=False, slots=True, repr=False)
class Point:
    """The end of one piece of work, or else just the moment at which several points have all passed."""

    after: tuple["Point", ...] = ()
    number: int = 0  # of the latest work that it includes, counted through all streams
    recent: int = 0  # bit k is set if it includes work `number - k`
    seconds: float = 0.0  # when it passes, on the host's clock
    is_work: bool = False
    known: Known = Known.NOTHING

    def then(self, number: int) -> "Point":
        """The end of a piece of work that starts here."""
        return Point((self,), number, self._seen_from(number) | 1, self.seconds, is_work=True)

    def includes(self, work: "Point") -> bool:
        """False also for work that is older than the window."""
        return work.number <= self.number and bool(self.recent >> (self.number - work.number) & 1)

    def joined(self, other: "Point") -> "Point":
        for first, second in ((self, other), (other, self)):
            if first is second or second.known is Known.FINISHED or (second.is_work and first.includes(second)):
                return first
        number = max(self.number, other.number)
        recent = self._seen_from(number) | other._seen_from(number)
        return Point((self, other), number, recent, max(self.seconds, other.seconds))

    def _seen_from(self, number: int) -> int:
        return self.recent << min(number - self.number, WINDOW) & _WINDOW_MASK

    def mark(self, known: Known) -> None:
        """Note what the host has learnt of this point, and so of all before it."""
        pending = [self]
        while pending:
            point = pending.pop()
            if point.known < known:
                point.known = known
                pending += point.after
                if known is Known.FINISHED:
                    point.after = ()

    def is_known(self, known: Known) -> bool:
        """Whether the host has learnt at least that much of all the work that it includes."""
        pending, seen = [self], set()
        while pending:
            point = pending.pop()
            if point.known < known and point not in seen:
                if point.is_work:
                    return False
                seen.add(point)
                pending += point.after
        self.mark(known)
        return True


START = Point(known=Known.FINISHED)
