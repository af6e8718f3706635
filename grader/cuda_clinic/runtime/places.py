"""What lies at an address that the host uses, and the findings for using it wrongly."""

from dataclasses import dataclass

from cuda_clinic.emulator.addresses import is_host_memory
from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import counted, element, on_line, sentence, title
from cuda_clinic.findings import Finding, other_lines
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.host import HostBuffer


@dataclass(frozen=True)
class Range:
    """Some bytes that the host names by address, and what they start in."""

    runtime: Runtime
    address: int
    nbytes: int
    allocation: Allocation | None = None  # also when they start a little outside it
    buffer: HostBuffer | None = None
    pageable: bool = False  # ordinary host memory

    @classmethod
    def at(cls, runtime: Runtime, address: int, nbytes: int) -> "Range":
        if allocation := runtime.memory.nearest(address):
            return cls(runtime, address, nbytes, allocation)
        buffer = runtime.host.buffer(address, named=False) if address else None
        return cls(runtime, address, nbytes, None, buffer, buffer is not None or is_host_memory(address))

    @property
    def owner(self) -> Allocation | HostBuffer | None:
        return self.allocation or self.buffer

    @property
    def space(self) -> str:
        return self.allocation.space if self.allocation else "host"

    @property
    def offset(self) -> int:
        return self.address - self.owner.address if self.owner else 0

    @property
    def room(self) -> int:
        """How many of the bytes exist."""
        if self.owner:
            return min(max(self.owner.nbytes - self.offset, 0), self.nbytes) if self.offset >= 0 else 0
        return self.nbytes if is_host_memory(self.address, self.nbytes) else 0

    @property
    def title(self) -> str:
        if self.allocation:
            return title(self.runtime.host, self.allocation)
        if self.buffer:
            return self.runtime.host.host(self.address) or self.buffer.title
        return "ordinary host memory" if self.pageable else "no memory"

    @property
    def whereabouts(self) -> str:
        """The end of a sentence that starts with "The address"."""
        if not self.owner and not self.pageable:
            return f"is {self.address:#x}, where there is no memory" if self.address else "is null"
        if self.allocation:
            return f"points into {self.title}, in {self.allocation.space} memory"
        return f"points into {self.title}" + (", on the host" if self.buffer else "")


def check_range(span: Range, actor: str, verb: str) -> bool:
    """Whether all of a range exists. If not, report it: `actor` and `verb` are as in "the copy", "writes"."""
    runtime, allocation = span.runtime, span.allocation
    if allocation and allocation.freed and span.address in allocation:
        lines = [f"{actor} {verb} freed memory", history(runtime, allocation)]
        runtime.report("use-after-free", lines, related=[allocation.line, allocation.freed_line])
    elif span.room == span.nbytes:
        return True
    elif span.owner:
        start = f" from byte {span.offset:,}" if span.offset else ""
        made = f", allocated{on_line(allocation.line)}," if allocation and allocation.line and allocation.name else ""
        size = f"it {verb} {counted(span.nbytes, 'byte')}{start}, and {span.title}{made} has {span.owner.nbytes:,}"
        lines = [f"{actor} {verb} outside {span.title}", sentence(size)]
        runtime.report("out-of-bounds", lines, related=[allocation and allocation.line])
    else:
        lines = [f"{actor} {verb} memory that does not exist", f"The address {span.whereabouts}."]
        runtime.report("invalid-pointer", lines)
    return False


def history(runtime: Runtime, allocation: Allocation) -> str:
    """The sentence on how a freed allocation came and went."""
    name = runtime.host.allocation(allocation)
    made = f"allocated{on_line(allocation.line)} and " if allocation.line else ""
    why = ", when the last reference to it went away" if allocation.origin == "pool" else ""
    return f"{f'`{name}`' if name else 'The memory'} was {made}freed{on_line(allocation.freed_line)}{why}."


def followed_on_host(runtime: Runtime, allocation: Allocation, address: int) -> Finding:
    """The finding for an address in or near an allocation, which crashed the host."""
    names, line = runtime.host, runtime.host.line()
    related = other_lines(line, [allocation.line])
    whole = title(names, allocation)
    if allocation.space != "device" and allocation.freed:
        return Finding(
            "use-after-free", "error", line, f"the host used freed memory\n{history(runtime, allocation)}", related
        )
    if allocation.space != "device":
        message = f"the host reached outside {whole}\nIt has {counted(allocation.nbytes, 'byte')}."
        return Finding("out-of-bounds", "error", line, message, related)
    place = element(names, allocation, address - allocation.address, 1)
    made = f", allocated{on_line(allocation.line)}" if allocation.line and allocation.name else ""
    lines = [
        "the host followed a device address",
        f"The address is {f'that of {place}' if address in allocation else f'near {whole}'}, in device memory{made}.",
        "The host can hold a device address and pass it on, but only a kernel or a copy can reach what is there.",
    ]
    return Finding("device-pointer-on-host", "error", line, "\n".join(lines), related)
