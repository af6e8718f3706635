"""The one warning of nvcc's that no run can reveal: host code reads or writes a device variable by its name."""

import re
from collections.abc import Iterator

from cuda_clinic.findings import Finding, other_lines
from cuda_clinic.hosts.cpp.builder.sources import Listing

_DIRECT_USE = re.compile(
    r'^(.+)\((\d+)\): warning #2009[12]-D: a (\w+) variable "(.+?)" cannot be directly (\w+)', re.M
)


def direct_uses(log: str, files: Listing, device_lines: set[int]) -> Iterator[Finding]:
    """One finding for each variable's reads, and one for its writes. The lines may never run, so each is a warning.

    A `__host__ __device__` function gets nvcc's warning even if only kernels call it, so `device_lines` are left out.
    """
    places: dict[tuple[str, str, str], list[int]] = {}
    for path, line, space, name, participle in _DIRECT_USE.findall(log):
        if (start := files.start_of(path)) is not None and start + int(line) not in device_lines:
            places.setdefault((space, name, participle), []).append(start + int(line))
    for (space, name, participle), (first, *others) in places.items():
        verb, effect = ("reads", "what a kernel stores") if participle == "read" else ("writes", "what the host stores")
        lines = [
            f"host code {verb} the `{space}` variable `{name}` directly",
            f"On the host that name stands for a placeholder in host memory, so {effect} never reaches the other side.",
            "Only a copy to or from the symbol carries a value across.",
        ]
        yield Finding("device-pointer-on-host", "warning", first, "\n".join(lines), other_lines(first, others))
