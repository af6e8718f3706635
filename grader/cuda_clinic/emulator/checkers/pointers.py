"""Explains addresses that lead nowhere."""

from dataclasses import dataclass

from cuda_clinic.emulator.addresses import GPU_PAGE, is_host_memory
from cuda_clinic.emulator.checkers.places import PAST, locate
from cuda_clinic.emulator.checkers.provenance import Provenance, Source
from cuda_clinic.emulator.events import Access, InvalidAccess, Observer
from cuda_clinic.emulator.lanes import spread
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import counted, element, on_line, sentence, title
from cuda_clinic.emulator.storage import POISON
from cuda_clinic.findings import Finding, Kind, other_lines

_NULL_PAGE = 1 << 16


@dataclass(frozen=True)
class _Diagnosis:
    kind: Kind
    lines: list[str]
    related: tuple[int | None, ...] = ()


class Pointers(Observer):
    def __init__(self, launch: Launch, provenance: Provenance) -> None:
        self._launch = launch
        self._provenance = provenance

    def invalid_access(self, access: InvalidAccess) -> None:
        line, owner = access.line, access.nearest
        diagnose = {"global": self._global, "shared": self._shared, "local": self._local}[access.space]

        def describe() -> Finding:
            found = diagnose(access)
            return Finding(found.kind, "error", line, "\n".join(found.lines), other_lines(line, found.related))

        near = (owner.freed, owner.line) if isinstance(owner, Allocation) and not access.fatal else None
        self._launch.report.add(("invalid", line, access.space, near, access.returned), access.threads, describe)

    def _global(self, access: InvalidAccess) -> _Diagnosis:
        memory, address = self._launch.memory, int(access.addresses[0]) % 2**64
        source = self._provenance.source(access.request.flow, access.request.site, int(access.threads[0]), address)
        owner = memory.nearest(address)
        if source and (owner is None or owner.distance(address) >= GPU_PAGE):
            owner = memory.nearest(source.value)
            if owner and owner.distance(source.value) >= GPU_PAGE:
                owner = None  # the pointer itself is wild, and which allocation it is nearest to is chance
        if owner is None:
            return self._foreign(access, address, source)
        source = source if source and owner.distance(source.value) < GPU_PAGE else None
        if owner.freed:
            return self._freed(access, owner, source)
        return self._overrun(access, owner, address - owner.address)

    def _foreign(self, access: InvalidAccess, address: int, source: Source | None) -> _Diagnosis:
        """An address that was never the device's."""
        verb, base = PAST[access.request.action], source.value if source else address
        story, related = ([source.story], (source.line,)) if source else ([], ())
        holder = self._launch.names.host(base) or self._launch.names.host(address)
        if holder or is_host_memory(base) or is_host_memory(address):
            where = f"The address points into {holder}, on the host." if holder else "The address is one of the host's."
            rule = "Host and device have separate memories, and an address holds only in its own."
            if source and source.in_struct:
                rule = "Copying a struct copies the addresses inside it, not what they point to."
            attempt = "read" if verb == "read" else "tried to write"  # the host's bytes stay as they were
            return _Diagnosis("host-pointer", [f"the kernel {attempt} host memory", where, *story, rule], related)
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

    def _freed(self, access: InvalidAccess, owner: Allocation, source: Source | None) -> _Diagnosis:
        name = self._launch.names.allocation(owner) or owner.name
        subject = f"`{name}`, allocated" if name else "memory that was allocated"
        ending = "given back to the pool" if owner.origin == "pool" else "freed"
        lines = [
            f"the kernel {PAST[access.request.action]} memory that was freed",
            f"The address points into {subject}{on_line(owner.line)} and {ending}{on_line(owner.freed_line)}.",
            *([source.story] if source else []),
        ]
        if owner.origin == "pool":
            lines.append("An array's memory lasts only as long as the array: keeping its address does not keep it.")
        return _Diagnosis("use-after-free", lines, (owner.line, owner.freed_line, source.line if source else None))

    def _overrun(self, access: InvalidAccess, owner: Allocation, offset: int) -> _Diagnosis:
        names, verb = self._launch.names, PAST[access.request.action]
        what, width = title(names, owner), access.request.width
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

    def _shared(self, access: InvalidAccess) -> _Diagnosis:
        verb, launch = PAST[access.request.action], self._launch
        region, address = access.nearest, int(access.addresses[0])
        if region is None:
            return _Diagnosis("invalid-pointer", [f"the kernel {verb} shared memory, and it has none"])
        offset, size = address - region.address, counted(region.nbytes, "byte")
        lines = [
            f"the kernel {verb} {_side(offset)} of the shared array `{region.name}`",
            f"It {verb} {counted(access.request.width, 'byte')} at byte {offset:,}.",
        ]
        if region is launch.dynamic_shared:
            lines.append(
                f"`{region.name}` is dynamic shared memory, and the launch{on_line(launch.line)} gave it {size}."
            )
            return _Diagnosis("out-of-bounds", lines, (launch.line,))
        return _Diagnosis("out-of-bounds", [*lines, f"`{region.name}` has {size}."])

    def _local(self, access: InvalidAccess) -> _Diagnosis:
        region, verb = access.nearest, PAST[access.request.action]
        if access.returned:
            lines = [
                f"the kernel {verb} a local variable of a function that has returned",
                "A function's local variables end when it returns, even if their address is kept.",
            ]
            return _Diagnosis("use-after-free", lines)
        offset = int(access.addresses[0]) - region.address if region else 0
        lines = [f"the kernel {verb} {_side(offset)} of a local array"]
        if region:
            lines.append(
                f"It {verb} byte {offset:,} of the function's {counted(region.nbytes, 'byte')} of local memory."
            )
        return _Diagnosis("out-of-bounds", lines)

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
        line = access.line
        launch.report.add(
            ("misaligned", line), access.threads[culprits], lambda: Finding("misaligned", "error", line, message)
        )


def _side(offset: int) -> str:
    return "before the start" if offset < 0 else "past the end"
