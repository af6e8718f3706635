"""Whether a long-running loop is making progress."""

import math
from dataclasses import dataclass, field

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.execute.state import Group, Registers
from cuda_clinic.emulator.flow.idioms import LoopFacts

_PLAUSIBLE_STEPS = 10**10  # a loop with more than this to go would keep a real GPU busy for many seconds too


@dataclass(frozen=True, slots=True)
class _Sample:
    step: int
    threads: int
    leader: int  # the first of them
    gaps: list[int | None]  # for each counter, how far the first thread's is from its bound


@dataclass(slots=True)
class LoopProgress:
    """One run of one loop."""

    facts: LoopFacts
    first_step: int
    laps: int = 0
    period: int = 0  # once the loop has been seen to repeat itself: after how many laps
    _patience: int = 1
    _compared: int = 0
    _snapshot: tuple[int, np.ndarray, Registers] | None = None
    _first: _Sample | None = None
    _last: _Sample | None = None
    _trends: dict[str, tuple[int, int]] = field(default_factory=dict)  # a register's value, and the sign of its changes

    def repeats(self, group: Group, changes: int) -> bool:
        """Brent's cycle finding: each lap is compared with a snapshot that is renewed at doubling intervals."""
        if self._snapshot and self._snapshot[0] == changes:
            _, threads, registers = self._snapshot
            pairs = ((old, group.registers.get(name)) for name, old in registers.items())
            if all(_same(old, new) for old, new in pairs) and _same(threads, group.threads):
                self.period = self.period or self._compared + 1
                return True
        self._compared += 1
        if self._compared >= self._patience:
            steering = self.facts.registers & group.basic_block.live
            registers = {name: value for name, value in group.registers.items() if name in steering}
            self._snapshot = changes, group.threads, registers
            self._compared, self._patience = 0, self._patience * 2
        return False

    def sample(self, group: Group, step: int) -> None:
        gaps = [_gap(group, sides, self.facts.squares) for sides in self.facts.counters]
        self._last = _Sample(step, len(group.threads), group.threads.item(0), gaps)
        if self._first is None:
            steering = self.facts.registers & group.basic_block.live & group.registers.keys()
            self._first, self._trends = self._last, {name: (_value(group, name), 0) for name in steering}
        if self._last.leader == self._first.leader:
            self._follow_trends(group)

    def _follow_trends(self, group: Group) -> None:
        for name, (old, trend) in list(self._trends.items()):
            new = _value(group, name)
            sign = (new > old) - (new < old)
            if sign * trend < 0:
                del self._trends[name]
            elif sign:
                self._trends[name] = new, sign

    def makes_no_progress(self) -> bool:
        """Whether, over the samples, no thread has left and nothing that steers the loop has kept to one direction."""
        nobody_left = bool(self._first and self._last and self._first.threads == self._last.threads)
        return nobody_left and not self.facts.watched and not any(trend for _, trend in self._trends.values())

    @property
    def sampled_steps(self) -> int:
        return self._last.step - self._first.step if self._first and self._last else 0

    def steps_to_go(self) -> float | None:
        """When the first counter will reach its bound at the pace of the samples. None if they do not show it."""
        first, last = self._first, self._last
        if not first or not last or first.threads != last.threads:
            return None
        moving = [(then, now) for then, now in zip(first.gaps, last.gaps, strict=True) if then and now and then != now]
        estimates = (now * self.sampled_steps / (then - now) if now < then else math.inf for then, now in moving)
        return min(estimates, default=None)

    def nears_its_end(self) -> bool:
        """Whether, over the samples, threads have left the loop or a counter has neared a bound within reach."""
        shrinking = bool(self._first and self._last and self._last.threads < self._first.threads)
        return shrinking or (self.steps_to_go() or math.inf) < _PLAUSIBLE_STEPS


def _same(old: np.ndarray, new: np.ndarray | None) -> bool:
    return old is new or (new is not None and old[:1].tobytes() == new[:1].tobytes() and old.tobytes() == new.tobytes())


def _value(group: Group, register: str) -> int:
    """The first thread's bits as an integer, which for a float rises or falls as the float does."""
    return int.from_bytes(group.registers[register][:1].tobytes(), "little", signed=True)


def _gap(group: Group, sides: tuple[ptx.Operand, ...], squares: frozenset[str]) -> int | None:
    values = []
    for side in sides:
        if isinstance(side, ptx.Immediate):
            values.append(side.value)
        elif isinstance(side, ptx.Register) and side.name in group.registers:
            values.append(_value(group, side.name))
        else:
            return None
    if any(isinstance(side, ptx.Register) and side.name in squares for side in sides):
        values = [math.isqrt(max(value, 0)) for value in values]  # it is the root that moves at a steady pace
    return abs(values[0] - values[1])
