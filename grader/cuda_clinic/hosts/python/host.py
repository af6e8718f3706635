"""The student's own names for allocations, host arrays and streams.

An allocation is first named after the variable that its line assigns, so it keeps a name when that variable is
overwritten. Before a name is shown, the program's variables are searched for one that holds it now.
"""

import ctypes
import itertools
import math
from collections.abc import Iterable, Iterator
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.hosts.python.buffers import HostArray, HostArrays
from cuda_clinic.hosts.python.script import Script, variables
from cuda_clinic.runtime.host import Host, HostBuffer

_MOST_ITEMS, _FEWEST_ITEMS = 5000, 16  # that one search looks at, before and after the allowance is spent
_ALLOWANCE = 40_000  # items inside containers, over all the searches for one trace
_DEEPEST = 3
_SMALL_TABLE = 64


class Named:
    """A stand-in object that can be found among the student's variables."""

    def _holds(self) -> tuple[int, np.dtype | None, tuple[int, ...]] | None:
        """The address of the memory that this is the whole of, with its dtype and shape if it has them."""
        return None

    def _stream_number(self) -> int | None:
        return None


class PythonHost(Host):
    def __init__(self, script: Script) -> None:
        self._script = script
        self._stale = False
        self._shown: set[int] = set()
        self.arrays = HostArrays()
        self._allowance = _ALLOWANCE

    def line(self) -> int | None:
        return self._script.line()

    def faulting_line(self, frame: FrameType | None) -> int | None:
        # What NumPy does in Python, such as printing an array, it does for its caller.
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "numpy":
            frame = frame.f_back
        return frame.f_lineno if frame and self._script.owns(frame) else None

    def wrapper_call(self) -> tuple[str, int] | None:
        return self._script.wrapper_call()

    def dead_buffer(self, address: int, position: int, verb: str) -> list[str]:
        temporary = self._script.dead_temporary(position)
        if not temporary or self.buffer(address):
            return []
        return [
            f"the copy {verb} a NumPy array that no longer exists",
            f"Nothing refers to `{temporary}` once its address has been taken, so NumPy frees it.",
            "Keeping an array's address does not keep the array.",
        ]

    def renew(self) -> None:
        self._allowance = _ALLOWANCE

    def allocated(self, allocation: Allocation) -> None:
        allocation.name = self._script.destination(or_expression=allocation.origin == "pool")
        self._stale = True

    def allocation(self, allocation: Allocation) -> str:
        self.refresh()
        if allocation.name:
            self._shown.add(allocation.id)  # so that a finding and its picture agree
        return allocation.name

    def stream(self, number: int) -> str:
        streams = ((name, value) for name, value, _ in self._values() if isinstance(value, Named))
        name = next((name for name, value in streams if value._stream_number() == number), "")
        return f"stream `{name}`" if name and number else super().stream(number)

    def of(self, value: object) -> str:
        """The variable that holds an object, or nothing."""
        return next((name for name, each, _ in self._values() if each is value), "")

    def passed_as(self, address: int, text: str) -> None:
        """A plain variable in a launch's arguments is a better name than a slot in some list."""
        allocation = self.memory.find(address)
        is_telling = text.isidentifier() and text not in self._script.loop_variables
        if allocation and allocation.address == address and is_telling and not allocation.freed:
            if not allocation.name.isidentifier() and allocation.id not in self._shown:
                allocation.name = text
            self._shown.add(allocation.id)

    def refresh(self, anyway: bool = False) -> None:
        if self._stale or anyway:
            self._stale = False
            for allocation, holders in self.holders().items():
                self._rename(allocation, holders)

    def _rename(self, allocation: Allocation, holders: dict[str, tuple[bool, Any]]) -> None:
        name, (is_students, value) = next(iter(holders.items()))
        if allocation.name in holders:
            value = holders[allocation.name][1]
        elif allocation.id not in self._shown and (is_students or not allocation.name or allocation.name[-1] == ")"):
            allocation.name = name
        _, dtype, shape = (isinstance(value, Named) and value._holds()) or (0, None, ())
        if dtype is not None and (dtype.itemsize > 1 or allocation.dtype is None or allocation.dtype == dtype):
            allocation.dtype, allocation.shape = dtype, shape

    def holders(self) -> dict[Allocation, dict[str, tuple[bool, Any]]]:
        """For each live allocation, the expressions that hold it, best first: whether the student's, and the value."""
        starts = {allocation.address: allocation for allocation in self.memory.live.values()}
        found: dict[Allocation, dict[str, tuple[bool, Any]]] = {}
        for name, value, is_students in self._values():
            for expression, allocation in _held(name, value, starts):
                found.setdefault(allocation, {}).setdefault(expression, (is_students, value))
        return found

    def buffer(self, address: int, named: bool = True) -> HostArray | None:
        found = self.arrays.find(address)
        if found is None or (named and not found.name and not found.sought):
            self._note_variables()
            found = self.arrays.find(address)
        if found and named:
            found.sought = True
        return found

    def buffers(self) -> list[HostBuffer]:
        self._note_variables()
        return list(self.arrays.alive())

    def _note_variables(self) -> None:
        for name, value, _ in self._values():
            if isinstance(value, np.ndarray | ctypes.Array | ctypes.Structure):
                self.arrays.note(value, name)

    def _values(self) -> Iterator[tuple[str, Any, bool]]:
        """Each value that the program can name, with its expression and whether that is the student's.

        Plain variables come before what they contain, and inner frames before outer ones, except a helper's.
        """
        frames, helpers = list(self._script.frames()), self._script.helpers
        running = sorted(filter(self._script.owns, frames), key=lambda frame: frame.f_code.co_name in helpers)
        ours = [variables(frame) for frame in running]
        hooks = [variables(frame) for frame in frames if frame.f_code.co_filename == "<harness>"]
        # Once the program's frames are gone, its globals may fill gaps, but they no longer rename anything.
        for scopes, is_students in (([*ours, dict(self._script.globals)], bool(ours)), (hooks, False)):
            level = [(name, value) for scope in scopes for name, value in scope.items() if _is_plain(name)]
            for _ in range(_DEEPEST):
                yield from ((name, value, is_students) for name, value in level)
                inside = (item for name, value in level for item in _items(name, value))
                level = list(itertools.islice(inside, min(_MOST_ITEMS, max(self._allowance, _FEWEST_ITEMS))))
                self._allowance -= len(level)


def _is_plain(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and not name.startswith("__") and name != "_"


def _items(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        return ((f"{name}[{index}]", item) for index, item in zip(range(_MOST_ITEMS // 2), value, strict=False))
    if isinstance(value, dict):
        return ((f"{name}[{key!r}]", item) for key, item in value.items() if type(key) in (int, str))
    is_record = isinstance(value, SimpleNamespace) or type(value).__module__ in ("__main__", "answer", "harness")
    if is_record and not isinstance(value, ModuleType | type):
        return ((f"{name}.{key}", item) for key, item in getattr(value, "__dict__", {}).items())
    return ()


def _held(name: str, value: Any, starts: dict[int, Allocation]) -> Iterator[tuple[str, Allocation]]:
    """The allocations that a value stands for. A bare address stands only for memory that has no Python owner."""
    if isinstance(value, Named):
        address, dtype, shape = value._holds() or (0, None, ())
        allocation = starts.get(address)
        if allocation and (dtype is None or dtype.itemsize * math.prod(shape) == allocation.nbytes):
            yield name, allocation
        return
    addresses: Iterable[tuple[str, Any]] = ()
    if isinstance(value, int | np.integer):
        addresses = [(name, value)]
    elif isinstance(value, np.ndarray) and (allocation := starts.get(value.ctypes.data)):
        yield name, allocation
    elif type(value) is np.ndarray and value.ndim == 1 and value.size <= _SMALL_TABLE and value.dtype in ("i8", "u8"):
        addresses = _items(name, value.tolist()) if value.flags.owndata else ()
    for expression, address in addresses:
        if (allocation := starts.get(int(address))) and allocation.origin == "runtime":
            yield expression, allocation
