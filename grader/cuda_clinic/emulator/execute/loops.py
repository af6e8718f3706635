"""Fairness between loops, and the end of kernels that would never finish.

A loop is certainly endless once the registers that steer it repeat while the memory that it reads stays the same.
Any other runs until the launch's steps are spent. If it was making progress, that is our limit and no fault.
"""

from dataclasses import dataclass
from typing import NoReturn

from cuda_clinic.emulator.events import EndlessLoop
from cuda_clinic.emulator.execute.execution import TIMEOUT
from cuda_clinic.emulator.execute.progress import LoopProgress
from cuda_clinic.emulator.execute.state import BasicBlock, End, Group, Wave
from cuda_clinic.emulator.flow.graph import Loop
from cuda_clinic.emulator.flow.idioms import LoopFacts
from cuda_clinic.emulator.limits import Unsupported

_LAPS_PER_TURN = 1024
_SAMPLED_FROM = 16  # progress is measured once the launch has used one such part of its steps
_STALLED_FOR = 8  # a loop that gets nowhere for one such part of the steps is given up
_STEPS_BEFORE_WATCHING = 100_000  # so a loop that will soon fault gets there, and short loops pay nothing
_REPEATS = "The values that this loop tests keep coming back, so it never ends."


@dataclass(slots=True)
class _Parked:
    group: Group
    progress: LoopProgress
    idle_at: int | None  # the count of changes to memory at which it was seen to make no progress


class Loops:
    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self._execution = wave.execution
        self._limit = wave.launch.limits.steps
        self._progress: dict[Loop, LoopProgress] = {}
        self._parked: list[_Parked] = []

    def enter(self, loop: Loop) -> None:
        self._progress.pop(loop, None)

    def lap(self, group: Group, loop: Loop, facts: LoopFacts) -> Group | None:
        """A group is about to go round again. Returns it, unless it must let others run first."""
        execution = self._execution
        progress = self._progress.get(loop) or self._progress.setdefault(loop, LoopProgress(facts, execution.steps))
        progress.laps += 1
        if execution.steps > execution.pause_at:
            execution.on_pause()
        if execution.steps > self._limit // _SAMPLED_FROM:
            self._check_progress(group, progress)
        idle = execution.steps - progress.first_step > _STEPS_BEFORE_WATCHING and self._is_idle(
            group, loop, facts, progress
        )
        if idle or facts.polls or progress.laps % _LAPS_PER_TURN == 0:
            self._parked.append(_Parked(group, progress, execution.changes if idle else None))
            return None
        return group

    def _is_idle(self, group: Group, loop: Loop, facts: LoopFacts, progress: LoopProgress) -> bool:
        execution = self._execution
        execution.watching = True
        if not facts.has_exit and not facts.polls:
            self._endless(group, progress, "The compiler found no way out of this loop.")
        # A recursive function has several runs of one loop going at once, and they would be mistaken for each other.
        comparable = loop.one_entry and not _is_reentered(group)
        if not comparable or not progress.repeats(group, execution.changes if facts.watched else 0):
            return False
        if not facts.watched:
            self._endless(group, progress, _REPEATS)
        return not (facts.meets_others and self._wave.has_waiters)

    def resume(self, others_can_run: bool) -> bool:
        """Give the parked groups their next turn. False when there are none."""
        parked, self._parked = self._parked, []
        if parked and not others_can_run and all(each.idle_at == self._execution.changes for each in parked):
            cause = "This loop ends only if memory changes, and no thread that can still run changes it."
            # A thread that loops of itself may be the one that the others wait for.
            first = min(parked, key=lambda each: each.progress.facts.awaits_memory)
            self._endless(first.group, first.progress, cause if first.progress.facts.awaits_memory else _REPEATS)
        for each in parked:
            self._wave.schedule(each.group)
        return bool(parked)

    def _check_progress(self, group: Group, progress: LoopProgress) -> None:
        """A counter tells early on that a loop will outlast the steps by far."""
        limit = self._limit
        progress.sample(group, self._execution.steps)
        if (
            progress.facts.counted
            and progress.sampled_steps > limit // _SAMPLED_FROM
            and (progress.steps_to_go() or 0) > 4 * limit
        ):
            if progress.nears_its_end():
                raise too_much_work(limit)
            cause = "This loop's counter is moving away from its bound, or is billions of steps from it."
            self._give_up(group, progress.facts, cause)
        if progress.sampled_steps > limit // _STALLED_FOR and progress.makes_no_progress():
            cause = f"After {progress.laps:,} laps of this loop, the values that it tests are no nearer to ending it."
            self._give_up(group, progress.facts, cause)
        self.check_steps(group)

    def check_steps(self, group: Group) -> None:
        limit, longest = self._limit, self._longest()
        if self._execution.steps <= limit:
            return
        if longest is None or self.is_making_progress():
            raise too_much_work(limit)
        cause = f"It was still in this loop after {limit:,} steps, which is the emulator's limit for one launch."
        self._give_up(group, longest.facts, cause)

    def _longest(self) -> LoopProgress | None:
        """Of nested loops, this is the outermost that is still going round."""
        sampled = (
            progress for progress in self._progress.values() if progress.sampled_steps > self._execution.steps // 4
        )
        return max(sampled, key=lambda progress: progress.sampled_steps, default=None)

    def is_making_progress(self) -> bool:
        """Whether the launch has run for long, and most of that went on work that has an end."""
        execution, longest = self._execution, self._longest()
        if execution.steps <= self._limit // _SAMPLED_FROM:
            return False
        return self._wave.first_step > execution.steps // 2 or (longest is not None and longest.nears_its_end())

    def steps_to_go(self) -> float:
        """Until the counters of the loops that are under way reach their bounds, as far as that is known.

        It errs on the low side, since later laps may be shorter, above all where there is an inner loop.
        """
        counted = (each for each in self._progress.values() if each.facts.counted and each.nears_its_end())
        return max((each.steps_to_go() or 0 for each in counted), default=0) / (2 if len(self._progress) > 1 else 1.2)

    def _endless(self, group: Group, progress: LoopProgress, cause: str) -> NoReturn:
        facts = progress.facts
        if not facts.awaits_memory:
            steering = {name: value for name, value in group.registers.items() if name in facts.registers}
            line, flow, live = facts.line or group.frame.line, group.frame.flow, group.basic_block.live
            self._wave.observer.endless_loop(
                EndlessLoop(line, flow, facts.sites, group.threads, steering, live, progress.period)
            )
        self._give_up(group, facts, cause, "the kernel never finishes")

    def _give_up(
        self, group: Group, facts: LoopFacts, cause: str, headline: str = "the kernel did not finish"
    ) -> NoReturn:
        self._execution.stop("timeout", facts.line or group.frame.line, f"{headline}\n{cause}", group.threads, TIMEOUT)


def _is_reentered(group: Group) -> bool:
    frame = group.frame.parent
    while frame is not None and frame.flow is not group.frame.flow:
        frame = frame.parent
    return frame is not None


class TooMuchWork(Unsupported):
    """The launch has used up its steps, or soon will, and is not to blame."""


def too_much_work(limit: int) -> TooMuchWork:
    return TooMuchWork(f"this launch is too much work for the emulator\nIts limit is {limit:,} steps in one launch.")


def entry(loop: Loop, header: BasicBlock) -> End:
    def end(group: Group) -> Group:
        group.wave.own(Loops).enter(loop)
        group.basic_block = header
        return group

    return end


def latch(loop: Loop, facts: LoopFacts, header: BasicBlock) -> End:
    def end(group: Group) -> Group | None:
        group.basic_block = header
        if group.undefined:
            group.undefined = {name: mask for name, mask in group.undefined.items() if name in header.live}
        return group.wave.own(Loops).lap(group, loop, facts)

    return end
