"""BasicBlock-wide barriers: __syncthreads, its counting forms, and named barriers. Exited threads hold up none."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from cuda_clinic.emulator.events import Arrival
from cuda_clinic.emulator.execute.execution import TIMEOUT
from cuda_clinic.emulator.execute.operands import BOOL, U32, Operands, Reader, Writer, check_defined
from cuda_clinic.emulator.execute.state import BasicBlock, End, Group, Wave
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.limits import WARP, Fault


@dataclass(frozen=True)
class _Reduction:
    name: str  # popc, and, or
    read: Reader
    write: Writer


@dataclass(frozen=True)
class _Waiter:
    arrival: Arrival
    group: Group | None  # standing after the barrier; None for threads that only announced their arrival
    number: int  # which of the block's barriers
    expected: int | None  # how many threads it waits for; None for all
    reduction: _Reduction | None = None


class Barriers:
    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self.waiting: list[_Waiter] = []

    def arrive(self, waiter: _Waiter) -> Group | None:
        """Returns the group if it need not wait."""
        if waiter.group and waiter.expected is None and len(waiter.arrival.threads) == self._wave.alive_count:
            self._pass([waiter])
            return waiter.group
        self.waiting.append(waiter)
        self._wave.has_waiters = True
        return None

    def release(self) -> bool:
        """Open every barrier that all its threads have reached."""
        waiting, self.waiting = self.waiting, []
        opened = False
        for number in dict.fromkeys(waiter.number for waiter in waiting):
            waiters = [waiter for waiter in waiting if waiter.number == number]
            complete = self._complete(waiters)
            passing = []
            for waiter in waiters:
                through = complete[self._wave.block_of(waiter.arrival.threads)]
                passing += _part(waiter, through)
                self.waiting += _part(waiter, ~through)
            if passing:
                opened = True
                self._pass(passing)
            for group in filter(None, (waiter.group for waiter in passing)):
                self._wave.schedule(group)
        return opened

    def give_up(self) -> NoReturn:
        self._wave.observer.stuck_at_barrier([waiter.arrival for waiter in self.waiting if waiter.group])
        raise Fault(TIMEOUT)

    def _complete(self, waiters: list[_Waiter]) -> np.ndarray:
        """For each block of the wave, whether the barrier opens."""
        wave = self._wave
        arrived = np.zeros_like(wave.alive)
        expected = np.zeros(wave.blocks, np.int64)
        for waiter in waiters:
            arrived.ravel()[waiter.arrival.threads - wave.first] = True
            expected[wave.block_of(waiter.arrival.threads)] = waiter.expected or wave.alive.shape[1] + 1
        absent = np.asarray((wave.alive & ~arrived).reshape(wave.blocks, -1, WARP).any(axis=2))
        whole_warps = arrived.reshape(wave.blocks, -1, WARP).any(axis=2) & ~absent
        return ~absent.any(axis=1) | (whole_warps.sum(axis=1) * WARP >= expected)

    def _pass(self, waiters: list[_Waiter]) -> None:
        wave = self._wave
        everyone = sum(len(waiter.arrival.threads) for waiter in waiters if waiter.group) == wave.alive_count
        wave.observer.passed_barrier([waiter.arrival for waiter in waiters], everyone)
        reducing = [(waiter.group, waiter.reduction) for waiter in waiters if waiter.group and waiter.reduction]
        if reducing:
            self._reduce(reducing)

    def _reduce(self, reducing: list[tuple[Group, _Reduction]]) -> None:
        wave = self._wave
        blocks = [wave.block_of(group.threads) for group, _ in reducing]
        votes = np.concatenate([spread(reduction.read(group), len(group.threads)) for group, reduction in reducing])
        voters = np.concatenate(blocks)
        ayes, total = (np.bincount(each, minlength=wave.blocks) for each in (voters[votes], voters))
        results = {"popc": ayes.astype(U32), "and": ayes == total, "or": ayes > 0}
        for (group, reduction), own in zip(reducing, blocks, strict=True):
            reduction.write(group, results[reduction.name][own], None)


def _part(waiter: _Waiter, chosen: np.ndarray) -> list[_Waiter]:
    if chosen.all() or not chosen.any():
        return [waiter] if chosen[0] else []
    group = waiter.group and waiter.group.part(chosen, waiter.group.basic_block, keep=waiter.group.registers)
    return [replace(waiter, arrival=replace(waiter.arrival, threads=waiter.arrival.threads[chosen]), group=group)]


def barrier(operands: Operands, site: Site, following: BasicBlock) -> End:
    modifiers, given = site.instruction.modifiers, list(site.instruction.operands)
    reduction = None
    if "red" in modifiers:
        name = modifiers[modifiers.index("red") + 1]
        write = operands.writer(given.pop(0), U32 if name == "popc" else BOOL)
        reduction = _Reduction(name, operands.reader(given.pop(), BOOL), write)
    read_number, *read_count = (operands.reader(operand, U32) for operand in given)
    waits, names = "arrive" not in modifiers, operands.flow.reads[site]

    def arrive(group: Group, number: int) -> Group | None:
        wave = group.wave
        arrival = Arrival(site, group.line(site), group.threads, wave.execution.steps)
        expected = int(read_count[0](group)[0]) if read_count else None
        passed = wave.own(Barriers).arrive(_Waiter(arrival, group if waits else None, number, expected, reduction))
        return passed if waits else group

    def end(group: Group) -> Group | None:
        if group.undefined:
            check_defined(group, site, "branch", names)
        group.basic_block = following
        numbers = read_number(group)
        if len(numbers) == 1:
            return arrive(group, numbers.item())
        for number in np.unique(numbers).tolist():
            if passed := arrive(group.part(numbers == number, following, keep=group.registers), number):
                group.wave.schedule(passed)
        return None

    return end
