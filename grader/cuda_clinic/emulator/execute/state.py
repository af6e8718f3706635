"""Threads in flight: groups that stand at the same instruction, and their call frames."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import Flow
from cuda_clinic.emulator.storage import Region, Storage

if TYPE_CHECKING:
    from cuda_clinic.emulator.execute.wave import Wave

# One entry a thread, or a single entry that all share. A parameter has a second axis, for its bytes.
# An array is never changed once it is in a register, so it can be shared and logged without a copy.
Registers = dict[str, np.ndarray]
Step = Callable[["Group"], None]
End = Callable[["Group"], "Group | None"]  # moves a group on and returns it, or hands it to the scheduler
Index = np.ndarray | slice


@dataclass(eq=False, slots=True)
class Block:
    """A decoded basic block."""

    rank: int
    live: frozenset[str]
    line: int | None
    cost: int = 1
    steps: Sequence[Step] = ()
    end: End = field(init=False)


@dataclass(eq=False)
class Frame:
    """One call of a function, by all the threads that made it together."""

    flow: Flow
    threads: np.ndarray
    caller: "Group | None" = None  # as it was at the call, standing at the block to return to
    results: Sequence[str] = ()
    line: int | None = None  # of the call, which stands in for the lines of library code
    path: tuple[int, ...] = ()  # sorts the groups inside a call where the call itself stands
    regions: dict[str, Region] = field(default_factory=dict)  # its variables in local memory
    storage: Storage | None = None
    stride: int = 0  # bytes of local memory for each thread

    @property
    def parent(self) -> "Frame | None":
        return self.caller.frame if self.caller else None


@dataclass(eq=False, slots=True)
class Group:
    """Threads at the start of one block in one frame, with registers of their own. `threads` is sorted.

    `undefined` has a mask of undefined bits for just those registers that have any.
    """

    wave: "Wave"
    frame: Frame
    block: Block
    threads: np.ndarray
    registers: Registers
    undefined: Registers
    shared_base: np.ndarray | None = None  # cache: where each thread's block starts in shared storage

    @property
    def key(self) -> tuple[int, ...]:
        return (*self.frame.path, self.block.rank)

    def line(self, site: Site) -> int | None:
        return site.line or self.frame.line

    def part(self, index: Index, block: Block, keep: Collection[str] | None = None) -> "Group":
        """Some of the threads, at a block, with only the registers that are still needed there."""
        live = block.live if keep is None else keep
        registers = {name: pick(value, index) for name, value in self.registers.items() if name in live}
        masks = ((name, pick(mask, index)) for name, mask in self.undefined.items() if name in live)
        undefined = {name: mask for name, mask in masks if np.count_nonzero(mask)}
        return Group(self.wave, self.frame, block, self.threads[index], registers, undefined)

    def set(self, name: str, value: np.ndarray, undefined: np.ndarray | None = None) -> None:
        self.registers[name] = value
        if undefined is not None and np.count_nonzero(undefined):
            self.undefined[name] = undefined
        elif self.undefined:
            self.undefined.pop(name, None)


def pick(values: np.ndarray, index: Index) -> np.ndarray:
    """Some threads' entries of an array that may have one entry for all."""
    return values if len(values) == 1 else values[index]


def spread(values: np.ndarray, count: int) -> np.ndarray:
    """One entry for each thread."""
    return values if len(values) == count else values.repeat(count, axis=0)


def where(chosen: np.ndarray) -> Index:
    """The positions of the true entries, of which there is at least one; a slice if they are adjacent."""
    index = chosen.nonzero()[0]
    first, last = index.item(0), index.item(-1)
    return slice(first, last + 1) if last - first + 1 == len(index) else index


def position(threads: np.ndarray, thread: int) -> int | None:
    """Where a thread stands in a sorted array."""
    index = int(threads.searchsorted(thread))
    return index if index < len(threads) and threads[index] == thread else None


def interleave(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted union of disjoint sets of threads, and where each set's members stand in it."""
    joined = np.concatenate(parts)
    order = joined.argsort(kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    positions, start = [], 0
    for part in parts:
        positions.append(places[start : start + len(part)])
        start += len(part)
    return joined[order], positions


def combine(values: Sequence[np.ndarray], positions: Sequence[Index], count: int) -> np.ndarray:
    """One array from the arrays of several sets of threads."""
    first = values[0]
    if len(first) == 1:
        bits = first.tobytes()
        if all(value is first or (len(value) == 1 and value.tobytes() == bits) for value in values):
            return first
    merged = np.empty((count, *first.shape[1:]), first.dtype)
    for value, places in zip(values, positions, strict=True):
        merged[places] = value if value.dtype is first.dtype else value.view(first.dtype)
    return merged


def combine_masks(masks: Sequence[np.ndarray | None], positions: Sequence[Index], count: int) -> np.ndarray | None:
    """As `combine`, where None stands for no undefined bit."""
    example = next((mask for mask in masks if mask is not None), None)
    if example is None:
        return None
    clear = np.zeros_like(example[:1])
    return combine([clear if mask is None else mask for mask in masks], positions, count)


def merge(groups: Sequence[Group]) -> Group:
    """Reconverge groups that stand at the same block of the same frame."""
    first = groups[0]
    threads, positions = interleave([group.threads for group in groups])
    merged = Group(first.wave, first.frame, first.block, threads, {}, {})
    tainted = any(group.undefined for group in groups)
    for name in first.block.live.intersection(*(group.registers for group in groups)):
        value = combine([group.registers[name] for group in groups], positions, len(threads))
        masks = [group.undefined.get(name) for group in groups] if tainted else ()
        merged.set(name, value, combine_masks(masks, positions, len(threads)))
    return merged
