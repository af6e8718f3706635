"""The findings for what a program does wrong with `free`, `delete` and its own heap blocks."""

from cuda_clinic.emulator.naming import counted, on_line, sentence, title
from cuda_clinic.findings import Finding
from cuda_clinic.hosts.cpp.host import CppHost
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.places import Range


def report_bad_free(runtime: Runtime, host: CppHost, address: int, function: str) -> bool:
    """`function` was given an address that no live block starts at. False if the program may go on."""
    allocation, block = runtime.memory.nearest(address), host.process.heap_block(address)
    related: list[int | None] = []
    if allocation and allocation.origin != "registered":
        if runtime.legacy:
            return False
        partner = "cudaFreeHost" if allocation.space == "pinned" else "cudaFree"
        lines = [
            f"`{function}` was given {allocation.space} memory",
            f"The address points into {title(host, allocation)}, which CUDA allocated{on_line(allocation.line)}.",
            f"`{function}` knows only the host's own heap. This memory goes back through `{partner}`.",
        ]
        related = [allocation.line]
        runtime.recorder.freed(address, host.line())
    elif block and block.freed_at:
        related = [host.variables.line_at(block.freed_at - 1)]
        lines = [f"{host.heap_buffer(block).title} is freed twice", f"It was first freed{on_line(related[0])}."]
    elif block or host.buffer(address):
        lines = [
            f"`{function}` was given an address that `malloc` or `new` did not return",
            f"The address {Range.at(runtime, address, 1).whereabouts}.",
        ]
    else:  # the C library gives back a few things that the dynamic linker made for it
        return False
    runtime.report("invalid-free", lines, related=related)
    return True


def past_argument(host: CppHost, address: int) -> Finding | None:
    """The finding for a segmentation fault, if its address lies just after an array that an answer was given."""
    block = host.process.heap_block(address)
    if block is None or block.made_at:
        return None
    lines = [
        f"the host went past the end of {host.heap_buffer(block).title}",
        f"The caller's array has {counted(block.size, 'byte')}, and host code reads or writes after them.",
    ]
    return Finding("out-of-bounds", "error", host.line(), "\n".join(lines))


def report_overrun(runtime: Runtime, host: CppHost) -> None:
    """Report a heap block whose end host code has written past, if there is one."""
    block = host.process.overrun_block()
    if block is None:
        return
    buffer = host.heap_buffer(block)
    lines = [
        f"the host wrote past the end of {buffer.title}",
        sentence(f"it was allocated{on_line(buffer.line)} with {counted(block.size, 'byte')}"),
        "The bytes after it have changed since. This shows only afterwards, so the line that wrote them is not known.",
    ]
    runtime.report("out-of-bounds", lines, line=buffer.line)
