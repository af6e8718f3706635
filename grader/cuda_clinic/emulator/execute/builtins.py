"""The functions that the driver supplies to kernels: printf, assert, malloc and free."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.events import Request, UndefinedUse
from cuda_clinic.emulator.execute.execution import LAUNCH_FAILURE
from cuda_clinic.emulator.execute.spaces import resolve
from cuda_clinic.emulator.execute.state import Group
from cuda_clinic.emulator.flow.graph import Site
from cuda_clinic.emulator.loading import WINDOWS
from cuda_clinic.emulator.naming import on_line
from cuda_clinic.emulator.printf import format_printf

# From the arguments of each thread to the result of each.
Builtin = Callable[[Site, Group, list[tuple[int, ...]]], list[int]]
_STEPS_PER_THREAD = 40  # these run one thread at a time
_LONGEST_STRING = 1 << 16


def _single(group: Group, number: int) -> Group:
    group.wave.execution.steps += _STEPS_PER_THREAD
    return group.part(slice(number, number + 1), group.basic_block, keep=())


def _read(site: Site, thread: Group, address: int, size: int) -> bytes:
    """Bytes at a generic address, checked like any load."""
    request = Request(site, thread.frame.flow, "read", None, size)
    for access in resolve(request, thread, np.array([address], np.uint64).view(np.int64), 0):
        span = slice(access.offsets.item(), access.offsets.item() + size)
        if address >= WINDOWS["local"] and access.storage.undefined[span].any():
            thread.wave.observer.used_undefined(UndefinedUse(site, request.flow, access.line, thread.threads, "printf"))
        return access.storage.data[span].tobytes()
    return bytes(size)


def _string(site: Site, thread: Group, address: int) -> bytes:
    allocation = thread.wave.launch.memory.find(address)
    if allocation and allocation.origin == "global":  # a literal
        return allocation.data[address - allocation.address :].tobytes().partition(b"\0")[0]
    text = b""
    while len(text) < _LONGEST_STRING and (byte := _read(site, thread, address + len(text), 1)) != b"\0":
        text += byte
    return text


def _printf(site: Site, group: Group, arguments: list[tuple[int, ...]]) -> list[int]:
    results = []
    for number, (template, buffer) in enumerate(arguments):
        thread = _single(group, number)
        string, read = partial(_string, site, thread), partial(_argument, site, thread, buffer)
        printed = format_printf(string(template), read, string)
        sys.stdout.write(printed.text)
        group.wave.execution.printed = True
        results.append(printed.arguments)
    return results


def _argument(site: Site, thread: Group, buffer: int, offset: int, size: int) -> bytes:
    """A format that asks for more than was passed prints rubbish on a GPU, and does not fault."""
    end = buffer - WINDOWS["local"] + offset + size - 1
    passed = any(end in region for region in thread.frame.regions.values())
    return _read(site, thread, buffer + offset, size) if passed else bytes(size)


def _assert(site: Site, group: Group, arguments: list[tuple[int, ...]]) -> list[int]:
    condition = _string(site, _single(group, 0), arguments[0][0]).decode(errors="replace")
    message = f"an assertion failed in the kernel\n`{condition}` is false."
    group.wave.execution.stop("crash", group.line(site), message, group.threads, "cudaErrorAssert")


def _on_heap(nbytes: int) -> int:
    """The least that an allocation takes on a GPU: its aligned bytes and a header."""
    return round_up(nbytes, 16) + 16


def _malloc(site: Site, group: Group, arguments: list[tuple[int, ...]]) -> list[int]:
    memory = group.wave.launch.memory
    used = sum(_on_heap(allocation.nbytes) for allocation in memory.live.values() if allocation.origin == "kernel")
    group.wave.execution.steps += _STEPS_PER_THREAD * len(arguments)
    addresses = []
    for (nbytes,) in arguments:
        fits = nbytes > 0 and _on_heap(nbytes) <= group.wave.launch.limits.heap - used
        addresses.append(memory.allocate(nbytes, line=group.line(site), origin="kernel").address if fits else 0)
        used += _on_heap(nbytes) * fits
    return addresses


def _free(site: Site, group: Group, arguments: list[tuple[int, ...]]) -> list[int]:
    launch, line = group.wave.launch, group.line(site)
    for number, (address,) in enumerate(arguments):
        allocation = launch.memory.find(address)
        ours = allocation is not None and allocation.origin == "kernel" and allocation.address == address
        if allocation and ours and not allocation.freed:
            group.wave.observer.freeing(allocation)
            launch.memory.free(allocation, line)
        elif address:
            cause = "It is not an address that `malloc` or `new` gave to a kernel."
            if allocation and ours:
                cause = f"It was already freed{on_line(allocation.freed_line)}."
            message = f"the kernel freed an address that it does not own\n{cause}"
            group.wave.execution.stop("invalid-free", line, message, group.threads[number : number + 1], LAUNCH_FAILURE)
    return []


BUILTINS: dict[str, Builtin] = {"vprintf": _printf, "__assertfail": _assert, "malloc": _malloc, "free": _free}
