"""What a kernel needs on a real GPU. PTX does not say: the assembler, ptxas, decides it and prints it under `-v`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.flow.values import Flow

_ENTRY = re.compile(r"Compiling entry function '([^']+)'.*?Used (\d+) registers", re.DOTALL)
_FRAME = re.compile(r"Function properties for (\S+)\s+(?:ptxas\s+\.\s+)?(\d+) bytes stack frame")


@dataclass(frozen=True)
class Resources:
    registers: int  # for each thread
    stack: int  # bytes of local memory for each thread, in the kernel's own frame
    constant: int  # bytes in the module's `__constant__` variables


@dataclass(frozen=True)
class AssemblerReport:
    """Both tables go by lowered names."""

    registers: dict[str, int]  # for each kernel
    frames: dict[str, int]  # bytes of stack for each kernel, and for each function that was not inlined

    @classmethod
    def read(cls, log: str) -> "AssemblerReport":
        """A function is assembled anew for each kernel that calls it. Its smallest frame is kept."""
        frames = sorted(((name, int(size)) for name, size in _FRAME.findall(log)), key=lambda each: -each[1])
        return cls({name: int(count) for name, count in _ENTRY.findall(log)}, dict(frames))


def live_words(flows: Iterable[Flow]) -> int:
    """The most 32-bit values that each function holds at once, summed over the functions."""
    return sum(map(_peak, flows))


def _peak(flow: Flow) -> int:
    words = {name: (ptx.TYPE_SIZES.get(kind, 4) + 2) // 4 for name, kind in flow.function.registers.items()}
    peak = 0
    for node in flow.nodes:
        live = set().union(*(flow.live[successor] for successor in node.successors))
        held = sum(words.get(name, 0) for name in live)
        for site in reversed(node.sites):
            dead = live.intersection(flow.writes[site])
            live -= dead
            needed = set(flow.reads[site]) - live
            live |= needed
            held += sum(words.get(name, 0) for name in needed) - sum(words.get(name, 0) for name in dead)
            peak = max(peak, held)
    return peak
