"""Explains addresses that lead nowhere, and decides whether a GPU would have carried on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cuda_clinic.emulator.addresses import is_host_memory
from cuda_clinic.emulator.checkers.footprint import Footprint
from cuda_clinic.emulator.checkers.places import PAST, locate
from cuda_clinic.emulator.checkers.provenance import Provenance, Source
from cuda_clinic.emulator.execute.calls import CALL_SHIFT
from cuda_clinic.emulator.execute.launch import ILLEGAL_ADDRESS, Launch
from cuda_clinic.emulator.execute.observer import Access, Stray
from cuda_clinic.emulator.execute.spaces import regions
from cuda_clinic.emulator.execute.state import spread
from cuda_clinic.emulator.limits import Fault
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import counted, element, on_line, sentence, title
from cuda_clinic.emulator.storage import POISON, Region
from cuda_clinic.findings import Finding, Kind, other_lines

_PAGE = 2 << 20  # a GPU maps memory in pages of this size, so an overrun within one goes unnoticed
_ON_CHIP_SLACK = 1024  # and likewise within a block's shared memory, or a thread's stack
_NULL_PAGE = 1 << 16


@dataclass(frozen=True)
class _Diagnosis:
    kind: Kind
    lines: list[str]
    related: tuple[int | None, ...] = ()


class Pointers:
    def __init__(self, launch: Launch, provenance: Provenance, footprint: Footprint) -> None:
        self._launch = launch
        self._provenance = provenance
        self._footprint = footprint

    def strayed(self, stray: Stray) -> None:
        harmless = {"global": self._global, "shared": self._shared, "local": self._local}[stray.space](stray)
        if not harmless:
            raise Fault(ILLEGAL_ADDRESS)

    def _add(self, stray: Stray, chosen: np.ndarray | slice, topic: object, diagnose: Callable[[], _Diagnosis]) -> None:
        line = stray.group.line(stray.request.site)

        def describe() -> Finding:
            found = diagnose()
            return Finding(found.kind, "error", line, "\n".join(found.lines), other_lines(line, found.related))

        self._launch.report.add(("stray", line, topic), stray.threads[chosen], describe)

    def _global(self, stray: Stray) -> bool:
        """Takes the threads one allocation at a time. True if none of them would have faulted."""
        rest = np.arange(len(stray.threads))
        while len(rest):
            address = int(stray.addresses[rest[0]]) % 2**64
            owner = self._launch.memory.nearest(address)
            if owner is None or owner.distance(address) >= _PAGE or (owner.freed and owner.origin == "runtime"):
                self._add(stray, rest, "fatal", partial(self._diagnose, stray, rest[0]))
                self._note_overrun(stray, rest, owner)
                return False
            near = (stray.addresses[rest] > owner.address - _PAGE - 1) & (
                stray.addresses[rest] < owner.address + owner.nbytes + _PAGE
            )
            topic = (owner.freed, owner.line)
            self._add(stray, rest[near], topic, partial(self._diagnose, stray, rest[0]))
            self._note_overrun(stray, rest[near], owner)
            rest = rest[~near]
        return True

    def _note_overrun(self, stray: Stray, chosen: np.ndarray, owner: Allocation | None) -> None:
        if owner and not owner.freed:
            offsets = stray.addresses[chosen] - owner.address
            self._footprint.add_overrun(owner, stray.request, offsets, stray.threads[chosen])

    def _diagnose(self, stray: Stray, entry: int) -> _Diagnosis:
        memory, address = self._launch.memory, int(stray.addresses[entry]) % 2**64
        source = self._provenance.source(stray.group.frame.flow, stray.request.site, int(stray.threads[entry]), address)
        owner = memory.nearest(address)
        if source and (owner is None or owner.distance(address) >= _PAGE):
            owner = memory.nearest(source.value)
            if owner and owner.distance(source.value) >= _PAGE:
                owner = None  # the pointer itself is wild, and which allocation it is nearest to is chance
        if owner is None:
            return self._foreign(stray, address, source)
        source = source if source and owner.distance(source.value) < _PAGE else None
        if owner.freed:
            return self._freed(stray, owner, source)
        return self._overrun(stray, owner, address - owner.address)

    def _foreign(self, stray: Stray, address: int, source: Source | None) -> _Diagnosis:
        """An address that was never the device's."""
        verb, base = PAST[stray.request.action], source.value if source else address
        story, related = ([source.story], (source.line,)) if source else ([], ())
        holder = self._launch.names.host(base) or self._launch.names.host(address)
        if holder or is_host_memory(base) or is_host_memory(address):
            where = f"The address points into {holder}, on the host." if holder else "The address is one of the host's."
            rule = "Host and device have separate memories, and an address holds only in its own."
            if source and source.in_struct:
                rule = "Copying a struct copies the addresses inside it, not what they point to."
            return _Diagnosis("host-pointer", [f"the kernel {verb} host memory", where, *story, rule], related)
        if base == 0 or (address < _NULL_PAGE and not source):
            lines = [f"the kernel {verb} through a null pointer", "The pointer is 0, which is the address of nothing."]
            return _Diagnosis("invalid-pointer", lines + story, related)
        lines = [f"the kernel {verb} through a pointer to nothing", self._nonsense(base), *story]
        return _Diagnosis("invalid-pointer", lines, related)

    def _nonsense(self, pointer: int) -> str:
        if pointer >> 32 == POISON:
            return "The pointer was never given a value."
        for allocation in self._launch.memory.live.values():
            if pointer >> 32 in (0, 0xFFFFFFFF) and (pointer - allocation.address) % 2**32 < allocation.nbytes:
                return f"The pointer is the low 32 bits of an address in {title(self._launch.names, allocation)}."
        value = f" It is {pointer:,}." if pointer < _NULL_PAGE else ""
        return f"The pointer is no address of the device's or of the host's.{value}"

    def _freed(self, stray: Stray, owner: Allocation, source: Source | None) -> _Diagnosis:
        name = self._launch.names.allocation(owner) or owner.name
        subject = f"`{name}`, allocated" if name else "memory that was allocated"
        ending = "given back to the pool" if owner.origin == "pool" else "freed"
        lines = [
            f"the kernel {PAST[stray.request.action]} memory that was freed",
            f"The address points into {subject}{on_line(owner.line)} and {ending}{on_line(owner.freed_line)}.",
            *([source.story] if source else []),
        ]
        if owner.origin == "pool":
            lines.append("An array's memory lasts only as long as the array: keeping its address does not keep it.")
        return _Diagnosis("use-after-free", lines, (owner.line, owner.freed_line, source.line if source else None))

    def _overrun(self, stray: Stray, owner: Allocation, offset: int) -> _Diagnosis:
        names, verb = self._launch.names, PAST[stray.request.action]
        what, width = title(names, owner), stray.request.width
        size = counted(owner.nbytes, "byte")
        if owner.dtype is not None and owner.dtype.itemsize > 1:
            size = f"{counted(owner.nbytes // owner.dtype.itemsize, 'element')} ({size})"
        origin = f", allocated on line {owner.line}," if owner.line and what.startswith("`") else ""
        straddles = f", {width} bytes at once" if 0 <= offset < owner.nbytes else ""
        lines = [
            f"the kernel {verb} {_side(offset)} of {what}",
            f"It {verb} {element(names, owner, offset, width)}{straddles}.",
            sentence(f"{what}{origin} has {size}"),
        ]
        return _Diagnosis("out-of-bounds", lines, (owner.line,))

    def _shared(self, stray: Stray) -> bool:
        launch, address = self._launch, int(stray.addresses[0])
        region = min(launch.shared, key=lambda each: each.distance(address), default=None)
        self._add(stray, slice(None), "shared", partial(self._shared_overrun, stray, region, address))
        if region is None or not launch.shared_stride:
            return False
        offsets = stray.addresses - region.address + region.offset
        return bool(((offsets >= -_ON_CHIP_SLACK) & (offsets < launch.shared_stride + _ON_CHIP_SLACK)).all())

    def _shared_overrun(self, stray: Stray, region: Region | None, address: int) -> _Diagnosis:
        verb, launch = PAST[stray.request.action], self._launch
        if region is None:
            return _Diagnosis("invalid-pointer", [f"the kernel {verb} shared memory, and it has none"])
        offset, size = address - region.address, counted(region.nbytes, "byte")
        lines = [
            f"the kernel {verb} {_side(offset)} of the shared array `{region.name}`",
            f"It {verb} {counted(stray.request.width, 'byte')} at byte {offset:,}.",
        ]
        if region is launch.dynamic_shared:
            lines.append(
                f"`{region.name}` is dynamic shared memory, and the launch{on_line(launch.line)} gave it {size}."
            )
            return _Diagnosis("out-of-bounds", lines, (launch.line,))
        return _Diagnosis("out-of-bounds", [*lines, f"`{region.name}` has {size}."])

    def _local(self, stray: Stray) -> bool:
        address, verb = int(stray.addresses[0]), PAST[stray.request.action]
        live = [region for region, _ in regions(stray.group, "local")]
        region = min(live, key=lambda each: each.distance(address), default=None)
        same_call = region is not None and region.address >> CALL_SHIFT == address >> CALL_SHIFT
        if not same_call and 0 < address >> CALL_SHIFT <= self._launch.calls:
            lines = [
                f"the kernel {verb} a local variable of a function that has returned",
                "A function's local variables end when it returns, even if their address is kept.",
            ]
            self._add(stray, slice(None), "returned", lambda: _Diagnosis("use-after-free", lines))
            return True
        offset = address - region.address if region else 0
        lines = [f"the kernel {verb} {_side(offset)} of a local array"]
        if region:
            lines.append(
                f"It {verb} byte {offset:,} of the function's {counted(region.nbytes, 'byte')} of local memory."
            )
        self._add(stray, slice(None), "local", lambda: _Diagnosis("out-of-bounds", lines))
        return region is not None and bool(
            (abs(stray.addresses - region.address) < region.nbytes + _ON_CHIP_SLACK).all()
        )

    def misaligned(self, access: Access) -> None:
        launch, width = self._launch, access.request.width
        culprits = spread(access.offsets % width != 0, len(access.threads)).nonzero()[0]
        region, offset = locate(launch, access, culprits[0])
        if isinstance(region, Allocation):
            where = f"byte {offset:,} of {title(launch.names, region)}"
        else:
            where = f"byte {offset:,} of `{region.name}`" if access.space == "shared" else "a place in a local variable"
        message = (
            f"the kernel {PAST[access.request.action]} {width} bytes at a misaligned address\n"
            f"The address is {where}, and {offset % width} past a multiple of {width}.\n"
            f"A value of {width} bytes must lie at a multiple of {width}."
        )
        line = access.group.line(access.request.site)
        launch.report.add(
            ("misaligned", line), access.threads[culprits], lambda: Finding("misaligned", "error", line, message)
        )


def _side(offset: int) -> str:
    return "before the start" if offset < 0 else "past the end"
