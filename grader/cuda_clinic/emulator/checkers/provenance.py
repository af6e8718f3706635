"""Where a bad address came from.

The latest values of every load of eight-byte integers are kept, by reference, which costs next to nothing. When an
address turns out bad, the code is followed backwards from it to the loads that can have supplied its base pointer,
and of the values that the thread got from those, the one nearest to the address is taken.
"""

from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.checkers.places import locate, place
from cuda_clinic.emulator.events import Access, Observer
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.flow.values import Flow, address_of, names_in
from cuda_clinic.emulator.lanes import position
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import element, field_path, on_line

_SAME_OBJECT = 1 << 36  # further than a 32-bit index of 16-byte elements reaches


@dataclass(frozen=True)
class Source:
    """A base pointer, and where the kernel got it."""

    value: int
    story: str  # a sentence
    line: int | None = None  # of the copy that brought it to the device
    in_struct: bool = False


@dataclass(slots=True)
class _Load:
    threads: np.ndarray
    access: Access | None
    values: list[np.ndarray]


class Provenance(Observer):
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._loads: dict[Site, _Load] = {}  # oldest first

    def loaded_pointers(self, site: Site, threads: np.ndarray, access: Access | None, values: list[np.ndarray]) -> None:
        if access is None or access.space != "local":
            self._loads.pop(site, None)
            self._loads[site] = _Load(threads, access, values)

    def source(self, flow: Flow, site: Site, thread: int, address: int) -> Source | None:
        _, roots = flow.pointer_sources(site)
        # A pointer that went through a call or a local variable leaves no trail in the code: then any load may be it.
        traced = all(_is_recorded(flow, root) for root in roots)
        best: tuple[int, Site, int, int, int] | None = None
        for candidate, load in reversed(self._loads.items()):
            entry = position(load.threads, thread)
            if entry is None or (traced and candidate not in roots):
                continue
            for number, values in enumerate(load.values):
                value = values.view(np.uint64).item(entry if len(values) > 1 else 0)
                if abs(address - value) < (best[0] if best else _SAME_OBJECT):
                    best = abs(address - value), candidate, entry, number, value
        return self._describe(*best[1:]) if best else None

    def _describe(self, site: Site, entry: int, number: int, value: int) -> Source:
        access = self._loads[site].access
        if access is None:
            return self._parameter(site, number, value)
        region, offset = locate(self._launch, access, entry)
        if not isinstance(region, Allocation):
            return Source(value, f"The kernel loaded it from {place(self._launch, access, entry)}.")
        offset += 8 * number
        holder, line = element(self._launch.names, region, offset, 8), region.copy_line(offset)
        copied = f", copied to the device on line {line}" if line else ""
        return Source(
            value,
            f"The kernel loaded it from {holder}{copied}.",
            line,
            bool(field_path(region.dtype, offset % _size(region))),
        )

    def _parameter(self, site: Site, number: int, value: int) -> Source:
        launch, address = self._launch, address_of(site.instruction)
        assert address is not None
        symbol, offset = next(names_in(address)), address.offset + 8 * number
        index, parameter = next(each for each in enumerate(launch.kernel.function.params, 1) if each[1].name == symbol)
        argument = launch.arguments.get(symbol)
        name = argument.name if argument else ""
        what = f"`{name}`" if name else f"argument {index}"
        path = field_path(argument.dtype, offset) if argument else ""
        if path:
            what = f"`{name}{path}`" if name else f"the field `{path.lstrip('.')}` of {what}"
        elif parameter.is_array:
            what = f"byte {offset} of {what}"
        return Source(value, f"The kernel got it as {what}{on_line(launch.line)}.", launch.line, parameter.is_array)


def _size(allocation: Allocation) -> int:
    return max(allocation.dtype.itemsize, 1) if allocation.dtype is not None else 1


def _is_recorded(flow: Flow, load: Site) -> bool:
    modifiers = load.instruction.modifiers
    in_memory = load.instruction.opcode != "atom" and any(space in modifiers for space in ("global", "const", "shared"))
    return in_memory or flow.parameter_read(load) is not None
