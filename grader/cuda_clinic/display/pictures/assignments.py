"""Adds to the pointer map's steps the assignment that lost an allocation's address.

An assignment makes no CUDA call, so a trace does not hold it. It is found in the source, in Python or C++, and only
where it must have run: in the allocation's own block of code, before a later step in that block.
"""

import re
from dataclasses import replace

from cuda_clinic.trace import Step, Trace

_MOST_ASSIGNMENTS = 8


class Assignment(Step):
    """A step that exists only in pictures. Its action is `wait`, the one that changes no memory."""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _rest_of_block(lines: list[str], start: int) -> dict[int, str]:
    """By number, the lines below line `start`, up to the first that is indented less."""
    rest = {}
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip() and _indent(line) < _indent(lines[start - 1]):
            break
        rest[number] = line
    return rest


def _next_assignment(lines: list[str], name: str, start: int, later: list[Step]) -> tuple[int, int] | None:
    """The line that next assigns to `name`, and how many of the `later` steps come before it."""
    rest = _rest_of_block(lines, start)
    assigns = re.compile(rf"\s{{{_indent(lines[start - 1])}}}{re.escape(name)}\s*[-+]?=[^=]")
    line = next((number for number, text in rest.items() if assigns.match(text)), None)
    if line is None or any(step.line == line and not isinstance(step, Assignment) for step in later):
        return None
    return next(
        ((line, count) for count, step in enumerate(later) if step.line in rest and (step.line or 0) > line), None
    )


def with_assignments(trace: Trace, source: str) -> Trace:
    lines, steps = source.split("\n"), list(trace.steps)
    leaked = [block for block in trace.blocks if block.leaked and block.name.isidentifier()]
    for block in leaked[:_MOST_ASSIGNMENTS]:
        made = next((at for at, step in enumerate(steps) if step.action == "allocate" and step.block == block.id), None)
        if made is None or not 0 < (start := steps[made].line or 0) <= len(lines):
            continue
        later = steps[made + 1 :]
        if found := _next_assignment(lines, block.name, start, later):
            steps.insert(made + 1 + found[1], Assignment("wait", found[0], block.id))
    return replace(trace, steps=tuple(steps))
