"""One source cell holds two programs: the solution, and the starter commented out beside it.

A region runs from BEGIN SOLUTION to END SOLUTION, as in nbgrader. The lines after its STARTER line are the starter's.
"""

import re
from dataclasses import dataclass, field

from cuda_clinic.errors import ClinicError

BEGIN, END = "BEGIN SOLUTION", "END SOLUTION"
STARTER = re.compile(r"\s*(#+|//+)\s*STARTER\s*")
COMMENTED = re.compile(r"(\s*)(?:#|//)(?: (.*))?")


@dataclass
class Region:
    opening: str  # the BEGIN SOLUTION line
    solution: list[str] = field(default_factory=list)
    starter: list[str] | None = None  # None when there is no STARTER line

    def add(self, line: str) -> None:
        if self.starter is not None:
            self.starter.append(_uncommented(line))
        elif STARTER.fullmatch(line):
            self.starter = []
        else:
            self.solution.append(line)

    def released(self, stub: str) -> list[str]:
        if self.starter is not None:
            return self.starter
        text = self.opening.lstrip()
        indent = self.opening.removesuffix(text)
        return [indent + line for line in (["// YOUR CODE HERE"] if text.startswith("//") else stub.split("\n"))]


def _uncommented(line: str) -> str:
    if not line.strip():
        return ""
    match = COMMENTED.fullmatch(line)
    if not match:
        raise ClinicError(f"the starter line `{line.strip()}` is not commented out. Put `# ` or `// ` before it")
    return match[1] + match[2] if match[2] else ""


def _split(source: str) -> list[str | Region]:
    parts: list[str | Region] = []
    region = None
    for line in source.split("\n"):
        if BEGIN in line:
            if region:
                raise ClinicError(f"a solution region starts inside another. Close the first with {END}")
            region = Region(line)
            parts.append(region)
        elif region and END in line:
            region = None
        elif region:
            region.add(line)
        elif END in line or STARTER.fullmatch(line):
            raise ClinicError(f"`{line.strip()}` has no {BEGIN} line before it, so the solution would be released")
        else:
            parts.append(line)
    if region:
        raise ClinicError(f"a solution region is never closed. Add an {END} line")
    return parts


def has_region(source: str) -> bool:
    return any(isinstance(part, Region) for part in _split(source))


def solution_of(source: str) -> str:
    """The solved program, without markers or starter."""
    return "\n".join(line for part in _split(source) for line in ([part] if isinstance(part, str) else part.solution))


def starter_of(source: str, stub: str = "# YOUR CODE HERE\nraise NotImplementedError()") -> str:
    """What the student is given. `stub` stands in for a Python region that has no starter."""
    parts = _split(source)
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part.released(stub)))
