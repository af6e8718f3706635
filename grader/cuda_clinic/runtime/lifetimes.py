"""Memory that the program allocates and frees itself: invalid frees and leaks."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuda_clinic.emulator.memory import Allocation, Space
from cuda_clinic.emulator.naming import counted, on_line, title
from cuda_clinic.findings import Finding
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.places import Range, history
from cuda_clinic.runtime.queries import PROPERTIES
from cuda_clinic.runtime.status import CudaError

LARGEST_DEVICE: int = 4 * PROPERTIES["totalGlobalMem"]  # more than this fails on any GPU, not just here


def allocate(runtime: Runtime, nbytes: int, space: Space) -> int:
    if nbytes > LARGEST_DEVICE:
        raise CudaError("cudaErrorMemoryAllocation")
    return runtime.allocate(nbytes, space, "runtime").address if nbytes else 0


def free(runtime: Runtime, address: int, function: str) -> None:
    """Do what the runtime's `free`, `freeAsync` or `freeHost` does. `function` is the program's name for it."""
    span = Range.at(runtime, address, 1)
    if runtime.device.fault and span.allocation:  # the call will fail, but the program has done its part
        runtime.not_leaks.add(span.allocation)
    runtime.check()
    if not address:
        return
    allocation, objection = span.allocation, _objection(span, function)
    if objection:
        runtime.report(
            "invalid-free", objection, related=[allocation.line, allocation.freed_line] if allocation else []
        )
        runtime.recorder.freed(address, runtime.host.line())
        pooled = allocation and allocation.origin == "pool" and not span.offset and not _is_for_pinned(function)
        if runtime.legacy or pooled:  # the runtime cannot tell a pool's block from any other
            return
        raise CudaError
    assert allocation
    runtime.host.refresh()
    if not function.endswith("Async"):
        runtime.wait(traced=False)
    runtime.free(allocation)


def free_all(runtime: Runtime) -> None:
    """What cudaDeviceReset does to memory. In a function it is no way to free, since it takes its caller's too."""
    with contextlib.suppress(CudaError):
        runtime.wait(traced=False)
    runtime.host.refresh()
    held = [each for each in runtime.memory.live.values() if each.origin in ("runtime", "registered")]
    for finding in leaks(runtime, held) if runtime.is_judging else ():
        note = "`cudaDeviceReset` does not count, since it also destroys everything that the caller has on the GPU."
        runtime.add(replace(finding, message=f"{finding.message}\n{note}"))
    for allocation in held:
        runtime.free(allocation)
    runtime.registered.clear()


def _is_for_pinned(function: str) -> bool:
    return function.endswith("Host")


def _objection(span: Range, function: str) -> list[str]:
    allocation = span.allocation
    if allocation is None:
        what = "a host address" if span.pageable else "an address that was never allocated"
        rule = "Only the address that an allocation returned can be freed."
        return [f"`{function}` was given {what}", f"The address {span.whereabouts}.", rule]
    if allocation.freed:
        return [f"{span.title} is freed twice", history(span.runtime, allocation)]
    if span.offset:
        where = f"The address is {counted(span.offset, 'byte')} from the start of {span.title}."
        return [f"`{function}` was given an address that is not the start of an allocation", where]
    if allocation.origin == "registered":
        rule = "Registered memory still belongs to the host: it is unregistered, and then freed as before."
        return [f"`{function}` was given registered memory", f"The address {span.whereabouts}.", rule]
    if allocation.origin in ("global", "constant"):
        return [f"`{function}` was given {span.title}, which is a variable of the device code and is never freed"]
    if allocation.origin == "kernel":
        return [f"`{function}` was given memory that a kernel allocated", "Only a kernel can free that."]
    if allocation.origin != "runtime":
        owner = f"CuPy allocated {span.title}{on_line(allocation.line)}, and frees it when it is no longer used."
        return [f"`{function}` was given memory that CuPy owns", owner]
    if (allocation.space == "pinned") != _is_for_pinned(function):
        rule = "Pinned host memory and device memory each have their own function for freeing."
        return [f"`{function}` was given {allocation.space} memory", f"The address {span.whereabouts}.", rule]
    return []


def leaks(runtime: Runtime, leaked: Iterable[Allocation]) -> Iterator[Finding]:
    """One warning for each line whose allocations were never freed."""
    by_line: dict[int | None, list[Allocation]] = {}
    for allocation in leaked:
        by_line.setdefault(allocation.line, []).append(allocation)
    for line, group in by_line.items():
        first = title(runtime.host, group[0])
        who = f"{first} is" if len(group) == 1 else f"{first} and {counted(len(group) - 1, 'other allocation')} are"
        size = counted(sum(allocation.nbytes for allocation in group), "byte")
        lines = [
            f"{who} never freed",
            f"No call frees the {size} of {group[0].space} memory allocated{on_line(line)}.",
            "An address is only a number: losing or overwriting it does not give the memory back.",
        ]
        if group[0].origin == "registered":
            lines = [f"{who} never unregistered", f"The {size} registered{on_line(line)} stay pinned."]
            lines.append("Whatever the host later puts at that address cannot be registered again.")
        elif group[0].origin == "kernel":
            lines = [
                "memory that a kernel allocates is never freed",
                f"No kernel frees the {size} that {counted(len(group), 'call')} allocated{on_line(line)}.",
                "What `malloc` or `new` gives a thread outlives the kernel, and the heap is small.",
            ]
        yield Finding("leak", "warning", line, "\n".join(lines), count=len(group))
