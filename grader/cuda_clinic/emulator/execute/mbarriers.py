"""Barrier objects in shared memory (`mbarrier`), which `cuda::barrier` and `cuda::pipeline` are built on.

A phase ends when the expected arrivals and bytes have all come. The counts are kept here, not in the object's opaque
bytes. A thread that tests an unfinished phase is held until the phase ends or nothing else can run, so the library's
polling loops seldom go round.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from cuda_clinic.emulator.events import Access, Arrival
from cuda_clinic.emulator.execute.execution import LAUNCH_FAILURE, TIMEOUT
from cuda_clinic.emulator.execute.operands import BOOL, U32, U64, Operands, Undecodable, Writer, check_defined
from cuda_clinic.emulator.execute.state import BasicBlock, End, Group, Step, Wave
from cuda_clinic.emulator.execute.transfers import gathered, locator, own, put
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.limits import Fault
from cuda_clinic.emulator.naming import counted
from cuda_clinic.findings import Kind

SIZE = 8  # bytes
_MOST_ARRIVALS = (1 << 20) - 1
_TOKEN_SHIFT = 32  # the token of an arrival holds its phase above the count that was pending
_FRUITLESS_POLLS = 200  # the clock has by then passed any time limit of under half a second


@dataclass(slots=True)
class MBarrier:
    expected: int
    pending: int
    phase: int = 0
    pending_bytes: int = 0
    # Each finishes asynchronous copies, once a thread has seen the end of the phase whose number it comes with.
    on_wait: list[tuple[int, Callable[[], None]]] = field(default_factory=list)

    def update(self, arrivals: int = 0, nbytes: int = 0) -> None:
        """`nbytes` is positive for bytes to expect, and negative for bytes that a copy has brought."""
        self.pending -= arrivals
        self.pending_bytes += nbytes
        if (arrivals or nbytes) and not self.pending and not self.pending_bytes:
            self.phase, self.pending = self.phase + 1, self.expected


@dataclass(frozen=True)
class _Waiter:
    arrival: Arrival
    group: Group  # standing after the test
    access: Access
    parities: np.ndarray  # of the phase whose end each thread waits for
    write: Writer


class MBarriers:
    """Those of one wave, by their place in its shared storage."""

    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self._objects: dict[int, MBarrier] = {}
        self.waiting: list[_Waiter] = []
        self._polls = 0
        self._polled_at = -1

    def initialise(self, access: Access, counts: np.ndarray) -> None:
        wrong = (counts < 1) | (counts > _MOST_ARRIVALS)
        if wrong.any():
            rule = f"Its count is {int(counts[wrong][0]):,}, and must be from 1 to {_MOST_ARRIVALS:,}."
            self._stop("crash", access, f"a barrier is given a count that it cannot have\n{rule}", wrong)
        put(self._wave, access, SIZE, [counts.astype(U64)], None)
        for offset, count in zip(spread(access.offsets, len(counts)).tolist(), counts.tolist(), strict=True):
            self._objects[offset] = MBarrier(count, count)

    def reached(self, access: Access) -> Iterator[tuple[MBarrier, np.ndarray]]:
        """Each barrier that the threads name, and their positions in the access."""
        offsets = spread(access.offsets, len(access.threads))
        order = offsets.argsort(kind="stable")
        for entries in np.split(order, np.flatnonzero(np.diff(offsets[order])) + 1):
            barrier = self._objects.get(offsets.item(entries[0]))
            if barrier is None:
                rule = "One thread must call `init` on it, and a `__syncthreads()` must stand between that and its use."
                self._stop("uninitialized-read", access, f"a barrier is used before it is initialised\n{rule}", entries)
            yield barrier, entries

    def change(self, access: Access, releases: bool) -> Iterator[tuple[MBarrier, np.ndarray]]:
        """As `reached`, for an instruction that updates the barriers."""
        self._wave.observer.accessing(access)
        if releases:
            self._wave.observer.fenced(access.threads, False)
        self._wave.execution.changes += 1
        return self.reached(access)

    def arrive(self, barrier: MBarrier, access: Access, entries: np.ndarray, count: int) -> None:
        """Arrivals past a phase's count would fall into the next, which no thread may enter before a wait."""
        if count > barrier.pending:
            story = f"It waits for {counted(barrier.pending, 'arrival')}, and {count:,} come at once."
            message = f"more threads arrive at a barrier than it expects\n{story}"
            self._stop("barrier-divergence", access, message, entries)
        barrier.update(arrivals=count)

    def _stop(self, kind: Kind, access: Access, message: str, entries: np.ndarray) -> NoReturn:
        self._wave.execution.stop(kind, access.line, message, access.threads[entries], LAUNCH_FAILURE)

    def release(self) -> bool:
        """Let go the threads whose phases have ended."""
        waiting, self.waiting = self.waiting, []
        return sum(self.test(waiter) for waiter in waiting) > 0

    def test(self, waiter: _Waiter) -> bool:
        """Schedules the threads that can go on, and holds the others. False if there are none of the first."""
        ended = np.zeros(len(waiter.parities), bool)
        for barrier, entries in self.reached(waiter.access):
            ended[entries] = waiter.parities[entries] != barrier.phase & 1
            if barrier.on_wait and ended[entries].any():
                due = [finish for phase, finish in barrier.on_wait if phase < barrier.phase]
                barrier.on_wait = barrier.on_wait[len(due) :]
                for finish in due:
                    finish()
        if not ended.all():
            self.waiting.append(_part(waiter, ~ended))
        if ended.any():
            passing = _part(waiter, ended)
            self._wave.observer.acquired(passing.access)
            self._resume(passing, True)
        return bool(ended.any())

    def poll(self) -> bool:
        """Nothing else can run: tell the waiting threads "not yet". False once that has long changed nothing."""
        execution = self._wave.execution
        changes = execution.changes - execution.clock_reads
        self._polls, self._polled_at = self._polls + 1 if changes == self._polled_at else 0, changes
        if not self.waiting or self._polls > _FRUITLESS_POLLS:
            return False
        waiting, self.waiting = self.waiting, []
        for waiter in waiting:
            self._resume(waiter, False)
        return True

    def _resume(self, waiter: _Waiter, ended: bool) -> None:
        waiter.write(waiter.group, np.array([ended]), None)
        self._wave.schedule(waiter.group)

    def give_up(self) -> NoReturn:
        waiter = self.waiting[0]
        barrier, _ = next(self.reached(waiter.access))
        arrived = barrier.expected - barrier.pending
        self._wave.observer.stuck_at_mbarrier(waiter.arrival, barrier.expected, arrived, barrier.pending_bytes)
        raise Fault(TIMEOUT)


def _part(waiter: _Waiter, chosen: np.ndarray) -> _Waiter:
    if chosen.all():
        return waiter
    group = waiter.group.part(chosen, waiter.group.basic_block, keep=waiter.group.registers)
    arrival = replace(waiter.arrival, threads=group.threads)
    return _Waiter(arrival, group, waiter.access.part(chosen), waiter.parities[chosen], waiter.write)


def mbarrier_locator(operands: Operands, site: Site, number: int = 0) -> Callable[[Group], Access]:
    """Finds the barriers that the instruction's address with that number names. All must be in shared memory."""
    initialises = site.instruction.modifiers[0] == "init"
    locate = locator(operands, site, "write" if initialises else "atomic", SIZE, number)

    def find(group: Group) -> Access:
        accesses = locate(group)
        if sum(len(each.threads) for each in accesses if each.space == "shared") < len(group.threads):
            message = "the kernel used a barrier that is not there\nIts address is not that of a shared variable."
            group.wave.execution.stop("crash", group.line(site), message, group.threads, LAUNCH_FAILURE)
        if len(accesses) == 1:
            return accesses[0]
        offsets = gathered(group, [(each, each.offsets) for each in accesses], accesses[0].offsets.dtype)
        return replace(accesses[0], index=None, threads=group.threads, offsets=offsets)

    return find


def mbarrier(operands: Operands, site: Site) -> Step | None:
    """Every form but the tests."""
    instruction, name = site.instruction, site.instruction.modifiers[0]
    if name == "inval":
        return None
    if name == "pending_count":
        read, write = operands.reader(instruction.operands[1], U64), operands.writer(instruction.operands[0], U32)
        return lambda group: write(group, read(group).astype(U32), None)
    if name not in ("init", "arrive", "arrive_drop", "expect_tx", "complete_tx"):
        raise Undecodable
    arrives, find = name.startswith("arrive"), mbarrier_locator(operands, site)
    given = instruction.operands[1 + arrives :]
    read_amount = operands.reader(given[0], U32) if given else lambda group: np.ones(1, U32)
    write_token = operands.writer(instruction.operands[0], U64) if arrives else None
    sign = -1 if name == "complete_tx" else int("expect_tx" in instruction.modifiers)  # of an amount in bytes

    def step(group: Group) -> None:
        check_defined(group, site, "atomic", operands.flow.reads[site])
        access, barriers = find(group), group.wave.own(MBarriers)
        amounts = spread(own(access, read_amount(group)), len(access.threads))
        if name == "init":
            barriers.initialise(access, amounts)
            return
        tokens = np.zeros(len(amounts), U64)
        for barrier, entries in barriers.change(access, releases=arrives and "relaxed" not in instruction.modifiers):
            counts = np.ones(len(entries), np.int64) if sign else amounts[entries].astype(np.int64)
            barrier.update(nbytes=sign * int(amounts[entries].sum()))
            if arrives:
                tokens[entries] = barrier.phase << _TOKEN_SHIFT | barrier.pending - (counts.cumsum() - counts)
                barrier.expected -= int(counts.sum()) * (name == "arrive_drop")
                barriers.arrive(barrier, access, entries, int(counts.sum()))
        if write_token:
            write_token(group, tokens, None)

    return step


def mbarrier_test(operands: Operands, site: Site, following: BasicBlock) -> End:
    """`test_wait` and `try_wait`."""
    instruction, find = site.instruction, mbarrier_locator(operands, site)
    by_parity = "parity" in instruction.modifiers
    write = operands.writer(instruction.operands[0], BOOL)
    read = operands.reader(instruction.operands[2], U32 if by_parity else U64)

    def end(group: Group) -> None:
        check_defined(group, site, "branch", operands.flow.reads[site])
        wave, access = group.wave, find(group)
        wave.observer.accessing(access)
        parities = spread((read(group) if by_parity else read(group) >> _TOKEN_SHIFT) & 1, len(group.threads))
        group.basic_block = following
        arrival = Arrival(site, access.line, group.threads, wave.execution.steps)
        wave.own(MBarriers).test(_Waiter(arrival, group, access, parities, write))

    return end
