"""What the executor tells the checkers. The base class ignores all of it, which is how `legacy` runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from cuda_clinic.emulator.execute.state import Group, Index
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.storage import Region, Storage
from cuda_clinic.emulator.streams import Action

if TYPE_CHECKING:
    from cuda_clinic.emulator.execute.wave import Wave

StateSpace = Literal["global", "shared", "local"]
# What an undefined value can reach.
Sink = Literal["branch", "address", "atomic", "printf"]


@dataclass(eq=False, slots=True)
class Request:
    """What one memory instruction asks for."""

    site: Site
    action: Action
    space: StateSpace | None  # None for a generic address
    width: int
    allocation: Allocation | None = None  # cache: the one that it reached last time


@dataclass(eq=False, slots=True)
class Access:
    """Those threads of a group whose addresses are valid in one storage."""

    request: Request
    group: Group
    index: Index | None  # which of the group's threads; None for all
    threads: np.ndarray
    space: StateSpace
    storage: Storage
    offsets: np.ndarray  # in the storage: one for each thread, or one for all
    region: Region | None  # None when they lie in several allocations
    low: int  # the bytes lie from `low` up to `high`, counted from the region's start
    high: int


@dataclass(eq=False, slots=True)
class Stray:
    """Threads whose addresses are not valid."""

    request: Request
    group: Group
    threads: np.ndarray
    space: StateSpace
    addresses: np.ndarray


@dataclass(eq=False, slots=True)
class Arrival:
    """Threads at a barrier or a warp-wide instruction."""

    site: Site
    line: int | None
    threads: np.ndarray
    time: int  # the launch's step count when they came


class Observer:
    """Thread ids are those of `Grid`. A method raises Fault where a GPU would stop."""

    def wave_started(self, wave: "Wave") -> None:
        """More blocks begin, with shared memory of their own. All earlier ones have finished."""

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        """Memory is about to be read or changed. A store gives its values, one array for each vector element."""

    def strayed(self, stray: Stray) -> None:
        """If this returns, the threads' loads give zero and their stores are dropped."""

    def freeing(self, allocation: Allocation) -> None:
        """A kernel frees memory, so its place in storage may be used again."""

    def misaligned(self, access: Access) -> None:
        """The executor stops the kernel afterwards."""

    def loaded_pointers(self, site: Site, group: Group, access: Access | None, values: list[np.ndarray]) -> None:
        """Eight-byte integers were loaded; without an access, from a parameter of the kernel."""

    def loaded_undefined(self, access: Access, masks: list[np.ndarray]) -> None:
        """A load or an atomic met undefined bytes."""

    def storing_undefined(self, access: Access, names: Iterable[str], masks: list[np.ndarray]) -> None:
        """Registers with undefined bits are about to be stored."""

    def used_undefined(self, site: Site, group: Group, sink: Sink, names: Iterable[str], threads: np.ndarray) -> None:
        """Undefined bits of these registers, or of the memory that the instruction reads, decided something."""

    def fenced(self, threads: np.ndarray, whole_device: bool) -> None:
        """The threads' earlier accesses can now be handed on through an atomic."""

    def acquired(self, threads: np.ndarray) -> None:
        """The threads have read a value that another may have signalled with."""

    def passed_barrier(self, arrivals: list[Arrival], everyone: bool) -> None:
        """A barrier let these threads go on. `everyone` says that they are all that is left of the wave."""

    def stuck_at_barrier(self, arrivals: list[Arrival]) -> None:
        """No thread can go on. The executor stops the kernel afterwards."""

    def met_in_warp(self, arrival: Arrival, missing: np.ndarray | None) -> None:
        """A warp-wide instruction ran. `missing` has, for each thread, the lanes in its mask that took no part."""

    def left_out_of_mask(self, arrival: Arrival, masks: np.ndarray) -> None:
        """These threads gave a mask that does not name them."""

    def shuffled_from_absent(self, arrival: Arrival, lanes: np.ndarray) -> None:
        """These threads asked for the values of lanes that took no part."""

    def synced_warp(self, threads: np.ndarray) -> None:
        """The threads have passed __syncwarp."""
