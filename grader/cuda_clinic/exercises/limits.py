"""Rules about what an answer's kernels cost. They judge counts, which are the same on every machine, never seconds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from cuda_clinic.counts import LANES, KernelCounts, MemoryCount
from cuda_clinic.exercises.declare import Rule
from cuda_clinic.exercises.rules import MANY_THREADS
from cuda_clinic.trace import Trace

Count = Literal[
    "global reads",
    "global writes",
    "global atomics",
    "global bytes read",
    "global requests",
    "sectors",
    "sectors read",
    "wasted sectors",
    "shared reads",
    "shared writes",
    "shared atomics",
    "shared bytes read",
    "wavefronts",
    "bank conflicts",
    "updates of one global address",
    "warp instructions",
    "idle lanes",
    "percent idle lanes",
]
_ANY = ("read", "write", "atomic")
_OF_MEMORY: dict[str, tuple[str, tuple[str, ...], Callable[[MemoryCount], int]]] = {
    "global reads": ("global", ("read",), lambda each: each.lanes),
    "global writes": ("global", ("write",), lambda each: each.lanes),
    "global atomics": ("global", ("atomic",), lambda each: each.lanes),
    "global bytes read": ("global", ("read",), lambda each: each.nbytes),
    "global requests": ("global", _ANY, lambda each: each.requests),
    "sectors": ("global", _ANY, lambda each: each.cost),
    "sectors read": ("global", ("read",), lambda each: each.cost),
    "wasted sectors": ("global", _ANY, lambda each: each.cost - each.least),
    "shared reads": ("shared", ("read",), lambda each: each.lanes),
    "shared writes": ("shared", ("write",), lambda each: each.lanes),
    "shared atomics": ("shared", ("atomic",), lambda each: each.lanes),
    "shared bytes read": ("shared", ("read",), lambda each: each.nbytes),
    "wavefronts": ("shared", _ANY, lambda each: each.cost),
    "bank conflicts": ("shared", ("read", "write"), lambda each: each.cost - each.least),
    "updates of one global address": ("global", ("atomic",), lambda each: each.busiest),
}


@dataclass(frozen=True)
class CountRule(Rule):
    """A rule that reads `Trace.profile`. The judge counts only for exercises that have one."""

    detail: Callable[[Trace, Mapping[str, Any]], str] = lambda trace, inputs: ""  # follows the message
    on_edge_inputs: bool = field(default=True, kw_only=True)


def count_by_line(trace: Trace, count: Count) -> dict[int | None, float]:
    """What each line adds to a count, over all the launches of a trace."""
    if trace.profile is None:
        raise ValueError("this run was not counted; a rule that reads counts must be a CountRule")
    lines: dict[int | None, float] = {}
    for line, amount in _amounts(trace.profile, count):
        lines[line] = lines.get(line, 0) + amount
    return lines


def _amounts(profile: tuple[KernelCounts, ...], count: Count) -> list[tuple[int | None, float]]:
    if count in _OF_MEMORY:
        space, actions, amount = _OF_MEMORY[count]
        memory = [each for kernel in profile for each in kernel.memory]
        return [(each.line, amount(each)) for each in memory if each.space == space and each.action in actions]
    lanes = [each for kernel in profile for each in kernel.lanes]
    if count == "warp instructions":
        return [(each.line, each.instructions) for each in lanes]
    if count not in ("idle lanes", "percent idle lanes"):
        raise ValueError(f"there is no count called {count!r}")
    whole = 1 if count == "idle lanes" else LANES * sum(each.instructions for each in lanes) / 100
    return [(each.line, each.idle_lanes / whole) for each in lanes]


def counted(trace: Trace, count: Count) -> float:
    """A count's sum over all the lines and launches of a trace."""
    return sum(count_by_line(trace, count).values())


def at_most(id: str, message: str, count: Count, limit: Callable[..., float]) -> CountRule:
    """`limit` gets a call's inputs by name, as `reference` does. It may give `math.inf` for inputs that are exempt."""

    def detail(trace: Trace, inputs: Mapping[str, Any]) -> str:
        lines = count_by_line(trace, count)
        costliest = max(lines, key=lines.__getitem__, default=None)
        place = f" Line {costliest} adds the most." if costliest else ""
        total, most = (f"{round(each, 1):,.10g}" for each in (sum(lines.values()), limit(**inputs)))
        return f"On this input the count is {total} {count}, and the limit is {most}.{place}"

    return CountRule(id, message, lambda trace, inputs: counted(trace, count) <= limit(**inputs), detail)


def uses_shared_memory(id: str, message: str) -> CountRule:
    """The kernels read at least half as many bytes from shared memory as from global, so a token use will not do."""

    def amounts(trace: Trace) -> tuple[float, float]:
        return counted(trace, "shared bytes read"), counted(trace, "global bytes read")

    def holds(trace: Trace, inputs: Mapping[str, Any]) -> bool:
        shared, from_global = amounts(trace)
        return 2 * shared >= from_global

    def detail(trace: Trace, inputs: Mapping[str, Any]) -> str:
        shared, from_global = amounts(trace)
        return f"On this input the kernels read {shared:,} bytes of shared memory, and {from_global:,} of global."

    return CountRule(id, message, holds, detail)


def no_thread_works_alone(id: str, message: str, applies: Callable[..., bool]) -> CountRule:
    """Refuses one thread that reads nearly all of the largest input, while the others only fetch and store.

    `applies` gets a call's inputs by name, and picks those that are far longer than any fair last step of one thread.
    """

    def holds(trace: Trace, inputs: Mapping[str, Any]) -> bool:
        by_all = counted(trace, "global bytes read") + counted(trace, "shared bytes read")
        by_one = sum(kernel.busiest_reader for kernel in trace.profile or ())
        largest = max(np.asarray(value).nbytes for value in inputs.values())
        return not applies(**inputs) or by_one < 0.9 * largest or MANY_THREADS * by_one <= by_all

    return CountRule(id, message, holds)
