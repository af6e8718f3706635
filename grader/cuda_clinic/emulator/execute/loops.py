"""Fairness between loops, and the end of kernels that would never finish.

A loop is certainly endless once the registers that steer it repeat while the memory that it reads stays the same.
Any other runs until the launch's steps are spent. If it was getting somewhere, that is our limit and no fault.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from cuda_clinic.emulator.execute.launch import TIMEOUT
from cuda_clinic.emulator.execute.progress import Watch
from cuda_clinic.emulator.execute.state import Block, End, Group
from cuda_clinic.emulator.flow.graph import Loop
from cuda_clinic.emulator.flow.idioms import LoopFacts
from cuda_clinic.emulator.limits import Unsupported

if TYPE_CHECKING:
    from cuda_clinic.emulator.execute.wave import Wave

_LAPS_PER_TURN = 1024
_SAMPLED_FROM = 16  # progress is measured once the launch has used one such part of its steps
_AIMLESS_FOR = 8  # a loop that gets nowhere for one such part of the steps is given up
_STEPS_BEFORE_WATCHING = 100_000  # so a loop that will soon fault gets there, and short loops pay nothing


@dataclass(slots=True)
class _Parked:
    group: Group
    facts: LoopFacts
    idle_at: int | None  # the count of changes to memory at which it was seen to make no progress


class Loops:
    def __init__(self, wave: "Wave") -> None:
        self._wave = wave
        self._launch = wave.launch
        self._watches: dict[Loop, Watch] = {}
        self._parked: list[_Parked] = []

    def enter(self, loop: Loop) -> None:
        self._watches.pop(loop, None)

    def lap(self, group: Group, loop: Loop, facts: LoopFacts) -> Group | None:
        """A group is about to go round again. Returns it, unless it must let others run first."""
        launch = self._launch
        watch = self._watches.get(loop) or self._watches.setdefault(loop, Watch(facts, launch.steps))
        watch.laps += 1
        if launch.steps > launch.limits.steps // _SAMPLED_FROM:
            self._check_progress(group, watch)
        idle = launch.steps - watch.first_step > _STEPS_BEFORE_WATCHING and self._is_idle(group, loop, facts, watch)
        if idle or facts.polls or watch.laps % _LAPS_PER_TURN == 0:
            self._parked.append(_Parked(group, facts, launch.changes if idle else None))
            return None
        return group

    def _is_idle(self, group: Group, loop: Loop, facts: LoopFacts, watch: Watch) -> bool:
        launch = self._launch
        launch.watching = True
        if not facts.has_exit and not facts.polls:
            self._endless(group, facts, "The compiler found no way out of this loop.")
        # A recursive function has several runs of one loop going at once, and they would be mistaken for each other.
        comparable = loop.one_entry and not _is_reentered(group)
        if not comparable or not watch.repeats(group, launch.changes if facts.watched else 0):
            return False
        if not facts.watched:
            self._endless(group, facts, "The values that this loop tests keep coming back, so it never ends.")
        return not (facts.meets_others and self._wave.has_waiters)

    def resume(self, others_can_run: bool) -> bool:
        """Give the parked groups their next turn. False when there are none."""
        parked, self._parked = self._parked, []
        if parked and not others_can_run and all(each.idle_at == self._launch.changes for each in parked):
            cause = "This loop ends only if memory changes, and no thread that can still run changes it."
            self._endless(parked[0].group, parked[0].facts, cause)
        for each in parked:
            self._wave.schedule(each.group)
        return bool(parked)

    def _check_progress(self, group: Group, watch: Watch) -> None:
        """A counter tells early on that a loop will outlast the steps by far."""
        limit = self._launch.limits.steps
        watch.sample(group, self._launch.steps)
        if (
            watch.facts.counted
            and watch.sampled_steps > limit // _SAMPLED_FROM
            and (watch.steps_to_go() or 0) > 4 * limit
        ):
            if watch.is_closing_in():
                raise too_much_work(limit)
            cause = "This loop's counter is moving away from its bound, or is billions of steps from it."
            self._give_up(group, watch.facts, cause)
        if watch.sampled_steps > limit // _AIMLESS_FOR and watch.is_aimless():
            cause = f"After {watch.laps:,} laps of this loop, the values that it tests are no nearer to ending it."
            self._give_up(group, watch.facts, cause)
        self.check_steps(group)

    def check_steps(self, group: Group) -> None:
        limit, longest = self._launch.limits.steps, self._longest()
        if self._launch.steps <= limit:
            return
        if longest is None or self.is_getting_somewhere():
            raise too_much_work(limit)
        cause = f"It was still in this loop after {limit:,} steps, which is the emulator's limit for one launch."
        self._give_up(group, longest.facts, cause)

    def _longest(self) -> Watch | None:
        """Of nested loops, this is the outermost that is still going round."""
        sampled = (watch for watch in self._watches.values() if watch.sampled_steps > self._launch.steps // 4)
        return max(sampled, key=lambda watch: watch.sampled_steps, default=None)

    def is_getting_somewhere(self) -> bool:
        """Whether the launch has run for long, and most of that went on work that has an end."""
        launch, longest = self._launch, self._longest()
        if launch.steps <= launch.limits.steps // _SAMPLED_FROM:
            return False
        return self._wave.first_step > launch.steps // 2 or (longest is not None and longest.is_closing_in())

    def _endless(self, group: Group, facts: LoopFacts, cause: str) -> NoReturn:
        self._give_up(group, facts, cause, "the kernel never finishes")

    def _give_up(
        self, group: Group, facts: LoopFacts, cause: str, headline: str = "the kernel did not finish"
    ) -> NoReturn:
        self._launch.stop("timeout", facts.line or group.frame.line, f"{headline}\n{cause}", group.threads, TIMEOUT)


def _is_reentered(group: Group) -> bool:
    frame = group.frame.parent
    while frame is not None and frame.flow is not group.frame.flow:
        frame = frame.parent
    return frame is not None


def too_much_work(limit: int) -> Unsupported:
    return Unsupported(f"this launch is too much work for the emulator\nIts limit is {limit:,} steps in one launch.")


def entry(loop: Loop, header: Block) -> End:
    def end(group: Group) -> Group:
        group.wave.loops.enter(loop)
        group.block = header
        return group

    return end


def latch(loop: Loop, facts: LoopFacts, header: Block) -> End:
    def end(group: Group) -> Group | None:
        group.block = header
        if group.undefined:
            group.undefined = {name: mask for name, mask in group.undefined.items() if name in header.live}
        return group.wave.loops.lap(group, loop, facts)

    return end
