"""Asynchronous copies from global to shared memory (`cp.async`), which `memcpy_async` is built on.

The bytes move at once. Observers are told when each copy starts and when it has been waited for, since on a GPU it
may land at any time between.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.events import Access, Request
from cuda_clinic.emulator.execute.execution import LAUNCH_FAILURE
from cuda_clinic.emulator.execute.mbarriers import MBarriers, mbarrier_locator
from cuda_clinic.emulator.execute.operands import BOOL, U32, Operands, Undecodable
from cuda_clinic.emulator.execute.spaces import resolve
from cuda_clinic.emulator.execute.state import Group, Step, Wave
from cuda_clinic.emulator.execute.transfers import address_reader, own, put, undefined_bits
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.lanes import spread

_BULK_PIECE = 16  # bytes
_WORD = 4


@dataclass(eq=False)
class _Copy:
    target: Access
    batches: np.ndarray  # for each thread: how many batches it had committed before
    running: np.ndarray  # for each thread: nobody has waited for its part yet


class AsyncCopies:
    """The copies of one wave that have not been waited for."""

    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self._committed = np.zeros(wave.alive.size, np.int64)
        self._copies: list[_Copy] = []

    def start(self, target: Access) -> _Copy:
        copy = _Copy(target, self._committed[target.threads - self._wave.first], np.ones(len(target.threads), bool))
        self._copies.append(copy)
        self._wave.observer.copy_started(target)
        return copy

    def commit(self, threads: np.ndarray) -> None:
        self._committed[threads - self._wave.first] += 1

    def wait(self, threads: np.ndarray, newest: int) -> None:
        """Finish the threads' committed copies, except those of their newest few batches."""
        for copy, chosen in self.of(threads):
            due = copy.batches < self._committed[copy.target.threads - self._wave.first] - newest
            self.finish(copy, chosen & due, by_issuer=True)

    def of(self, threads: np.ndarray) -> list[tuple[_Copy, np.ndarray]]:
        """Each copy, and which of its threads are among these."""
        self._copies = [copy for copy in self._copies if copy.running.any()]
        named = np.zeros(len(self._committed), bool)
        named[threads - self._wave.first] = True
        return [(copy, named[copy.target.threads - self._wave.first]) for copy in self._copies]

    def finish(self, copy: _Copy, chosen: np.ndarray, by_issuer: bool = False) -> None:
        chosen = chosen & copy.running
        if chosen.any():
            copy.running &= ~chosen
            self._wave.observer.copy_finished(copy.target.part(chosen), by_issuer)


def async_copy(operands: Operands, site: Site) -> Step:
    instruction = site.instruction
    match instruction.modifiers, instruction.operands:
        case ("async", "commit_group"), ():
            return lambda group: group.wave.own(AsyncCopies).commit(group.threads)
        case ("async", "wait_group"), (ptx.Immediate(newest),):
            return lambda group: group.wave.own(AsyncCopies).wait(group.threads, newest)
        case ("async", "wait_all"), ():
            return lambda group: group.wave.own(AsyncCopies).wait(group.threads, -1)
        case ("async", "mbarrier", "arrive", *_), _:
            return _arrive_when_done(operands, site)
        case ("async", "ca" | "cg", *_), (_, _, ptx.Immediate(size), *_):
            return _piece(operands, site, size)
        case ("async", "bulk", "shared::cluster" | "shared::cta", "global", _), (_, _, _, ptx.Address()):
            return _bulk(operands, site)
    raise Undecodable


class _Mover:
    """Moves pieces of one width for one instruction."""

    def __init__(self, operands: Operands, site: Site, width: int) -> None:
        self._width = width
        self._source = Request(site, operands.flow, "read", "global", width)
        self._byte = replace(self._source, width=1)
        self._target = Request(site, operands.flow, "write", "shared", width)

    def move(self, group: Group, targets: np.ndarray, sources: np.ndarray, sizes: np.ndarray) -> list[_Copy]:
        """The arrays have an entry for each thread. Only `sizes` bytes are read, and the rest of a piece is zero."""
        data, undefined = np.zeros((2, len(targets), self._width), np.uint8)
        whole = (sizes >= self._width).nonzero()[0]
        self._read(self._source, group, whole, sources, data, undefined)
        for byte in range(int(sizes.max(initial=0, where=sizes < self._width))):
            some = ((sizes > byte) & (sizes < self._width)).nonzero()[0]
            self._read(self._byte, group, some, sources + byte, data[:, byte:], undefined[:, byte:])
        copies = []
        for access in resolve(self._target, group, targets, 0):
            values, masks = ([own(access, words) for words in each.view(U32).T] for each in (data, undefined))
            put(group.wave, access, _WORD, values, masks if undefined.any() else None)
            copies.append(group.wave.own(AsyncCopies).start(access))
        return copies

    @staticmethod
    def _read(
        request: Request, group: Group, rows: np.ndarray, sources: np.ndarray, data: np.ndarray, undefined: np.ndarray
    ) -> None:
        if not len(rows):
            return
        wave, readers = group.wave, group.part(rows, group.basic_block, keep=())
        for access in resolve(request, readers, sources[rows], 0):
            wave.observer.accessing(access)
            indices, chosen = access.element_indices(1, request.width), own(access, rows)
            data[chosen, : request.width] = access.storage.data[np.stack(indices, axis=1)]
            if masks := undefined_bits(wave, access, 1, indices):
                wave.observer.loaded_undefined(access, masks)
                undefined[chosen, : request.width] = np.stack(masks, axis=1)


def _piece(operands: Operands, site: Site, size: int) -> Step:
    """Each thread copies 4, 8 or 16 bytes. A fourth operand gives how many of them to read, or says to read none."""
    instruction, mover = site.instruction, _Mover(operands, site, size)
    read_target, read_source = address_reader(operands, site, "shared"), address_reader(operands, site, "global", 1)
    given = instruction.operands[3 : len(instruction.operands) - ("L2::cache_hint" in instruction.modifiers)]
    limit = given[0] if given else ptx.Immediate(size)
    ignores = isinstance(limit, ptx.Register) and operands.register_type(limit.name) == BOOL
    read_limit = operands.reader(limit, BOOL if ignores else U32)

    def step(group: Group) -> None:
        sizes = size * ~read_limit(group) if ignores else read_limit(group)
        mover.move(
            group, *(spread(each, len(group.threads)) for each in (read_target(group), read_source(group), sizes))
        )

    return step


def _bulk(operands: Operands, site: Site) -> Step:
    """One thread copies a whole range, and its bytes count towards the phase of a barrier."""
    mover, find = _Mover(operands, site, _BULK_PIECE), mbarrier_locator(operands, site, 2)
    read_target, read_source = address_reader(operands, site, "shared"), address_reader(operands, site, "global", 1)
    read_size = operands.reader(site.instruction.operands[2], U32)

    def step(group: Group) -> None:
        wave, count = group.wave, len(group.threads)
        sizes = spread(read_size(group), count).astype(np.int64)
        if (wrong := (sizes % _BULK_PIECE != 0) | (sizes > wave.launch.shared_stride)).any():
            rule = f"Its size is {sizes[wrong][0]:,} bytes, and must be a multiple of 16 that fits in shared memory."
            message = f"an asynchronous copy has a size that it cannot have\n{rule}"
            wave.execution.stop("crash", group.line(site), message, group.threads[wrong], LAUNCH_FAILURE)
        pieces = sizes // _BULK_PIECE
        owners = np.arange(count).repeat(pieces)  # each thread stands once for each of its pieces
        steps = (np.arange(len(owners)) - (pieces.cumsum() - pieces)[owners]) * _BULK_PIECE
        targets, sources = (spread(read(group), count)[owners] + steps for read in (read_target, read_source))
        movers = group.part(owners, group.basic_block, keep=())
        copies = mover.move(movers, targets, sources, np.full(len(owners), _BULK_PIECE)) if len(owners) else []
        for barrier, entries in wave.own(MBarriers).change(find(group), releases=True):
            for copy in copies:
                chosen = np.isin(copy.target.threads, group.threads[entries])
                barrier.on_wait.append((barrier.phase, partial(wave.own(AsyncCopies).finish, copy, chosen)))
            barrier.update(nbytes=-int(sizes[entries].sum()))

    return step


def _arrive_when_done(operands: Operands, site: Site) -> Step:
    """Makes a barrier's phase wait for the threads' earlier copies. With `noinc`, that counts as an arrival."""
    find, counts = mbarrier_locator(operands, site), "noinc" in site.instruction.modifiers

    def step(group: Group) -> None:
        copies, barriers, access = group.wave.own(AsyncCopies), group.wave.own(MBarriers), find(group)
        for barrier, entries in barriers.change(access, releases=True):
            barrier.on_wait += [
                (barrier.phase, partial(copies.finish, *each)) for each in copies.of(group.threads[entries])
            ]
            barriers.arrive(barrier, access, entries, len(entries) * counts)

    return step
