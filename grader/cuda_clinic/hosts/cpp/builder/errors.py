"""The finding for a build that failed: the first errors, short, on the student's lines."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuda_clinic import listing
from cuda_clinic.emulator.naming import demangle
from cuda_clinic.findings import Finding
from cuda_clinic.hosts.cpp.builder.sources import ANSWER_CALLER, Listing, Project

_PLACE = r"(?P<file>[^\n:()]+(?:\([^\n:()]*[^\d\n:()]\)[^\n:()]*)*)(?:\((?P<nvcc>\d+)\)|:(?P<gcc>\d+)(?::\d+)?)"
_ERROR = re.compile(rf"^{_PLACE}: (?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<text>.*(?:\n {{6,}}\w.*)?)", re.M)
_UNDEFINED = re.compile(rf"^(?:\S*ld: )?(?:{_PLACE}|.*?): (?P<text>(?:undefined reference|multiple def).*?')", re.M)
_TOOL_ERROR = re.compile(r"^(?:(?:nvcc|ptxas|nvlink|cc1\w*|g\+\+|gcc)\b.*?(?:fatal|error)\s*: |\S*ld: )(.*)", re.M)
_CALLER = re.compile(r"at line (\d+) of (.+)|^([^\n:]+):(\d+):\d+: +required from|from ([^\n:]+):(\d+)[,:]$", re.M)
_MISSING_HEADER = re.compile(r"(\S+): No such file")
_CUDA_LIBRARY = re.compile(r"(cu(blas|fft|rand|sparse|solver|dnn|tensor|pti|da_profiler)|npp|nccl|nvtx|nvTools|nvrtc)")
_MACHINE = re.compile(r"No space left|Cannot allocate|out of memory|virtual memory|Killed|died due to signal|ulimit")
_MANGLED = re.compile(r"\b_Z\w+")
_MOST_ERRORS = 3
# What to say of the compiler's first message. Much published code uses what CUDA 12 or 13 has removed.
_ADVICE = {
    "Unresolved extern function": "A kernel can call a `__device__` function in another file only with `-rdc=true`.",
    "undefined reference to `main'": "A whole program needs `int main()`.",
    "undefined reference": "It is declared, and none of the files that were given defines it.",
    "No such file": "If it lies in another folder, name that with the option `-I FOLDER`.",
    "'__(global|device)__' does not name": "Device code belongs in a `.cu` file. Rename this one, or add `-x cu`.",
    "Unknown option": "An option for g++ goes through nvcc's `-Xcompiler`, as in `-Xcompiler -Wall`.",
    "Unsupported gpu architecture|'gpu-architecture'": "This nvcc cannot build for that GPU. Leave the option out.",
    '"cudaThread(Synchronize|Exit)"': "CUDA 13 removed it. Write `cudaDeviceSynchronize` or `cudaDeviceReset`.",
    '"cudaDeviceProp" has no member': "CUDA 13 removed several properties. `cudaDeviceGetAttribute` still gives them.",
    '"int" to "cudaMemLocation"': "CUDA 13 names a device here as `cudaMemLocation{cudaMemLocationTypeDevice, 0}`.",
    "texture is not a template": "CUDA 12 removed texture references. Read the array through a plain pointer.",
}


class BuildFailed(Exception):
    """`finding` is a `compile-error` or `unsupported`; None when an answer lacks the exercise's function."""

    def __init__(self, finding: Finding | None, text: str = "") -> None:
        super().__init__(finding.headline if finding else "")
        self.finding, self.listing = finding, text


@dataclass(frozen=True)
class _Error:
    file: str
    line: int | None  # in the listing
    text: str


def explain(log: str, project: Project, make_listing: Callable[[list[str]], Listing]) -> BuildFailed:
    named = [found["file"] for pattern in (_ERROR, _UNDEFINED) for found in pattern.finditer(log) if found["file"]]
    files = make_listing([*named, *(path for path, _ in _callers(log))])
    errors = list(_errors(log, files)) or [_Error("", None, (log.strip() or "nothing").splitlines()[-1])]
    first = errors[0]
    header = _MISSING_HEADER.match(first.text)
    if header and _CUDA_LIBRARY.match(header[1]):
        message = f"this machine does not have the header `{header[1]}`\nIt comes with the whole CUDA Toolkit."
        return BuildFailed(Finding("unsupported", "error", first.line, message), files.text)
    if not first.file and _MACHINE.search(log):
        return BuildFailed(Finding("unsupported", "error", None, f"the compiler could not finish\n{first.text}"))
    if project.function and first.file.endswith(ANSWER_CALLER) and first.line is None:
        return BuildFailed(None)
    lines = ["the program does not compile", f"The compiler says: {first.text}"]
    for other in errors[1:_MOST_ERRORS]:
        if other.line and other.line != first.line:
            lines.append(f"On line {listing.spell(files.text, other.line)} it says: {other.text}")
    advice = (text for pattern, text in _ADVICE.items() if re.search(pattern, first.text))
    lines += itertools.islice(advice, 1)
    return BuildFailed(Finding("compile-error", "error", first.line, "\n".join(lines)), files.text)


def _callers(text: str) -> Iterator[tuple[str, int]]:
    """The places that led the compiler into a header, by an include or a template."""
    for found in _CALLER.finditer(text):
        yield found[2] or found[3] or found[5], int(found[1] or found[4] or found[6])


def _errors(log: str, files: Listing) -> Iterator[_Error]:
    matches = list(_ERROR.finditer(log)) or list(_UNDEFINED.finditer(log))
    for found, following in zip(matches, [*matches[1:], None], strict=False):
        path = found["file"] or ""
        context = log[found.end() : following.start() if following else None] + "\n" + log[: found.start()]
        places = [(path, int(found["nvcc"] or found["gcc"] or 0)), *_callers(context)]
        lines = (start + number for place, number in places if place and (start := files.start_of(place)) is not None)
        yield _Error(path, next(lines, None), " ".join(found["text"].split())[:400])
    if not matches:
        yield from (
            _Error("", None, _MANGLED.sub(lambda name: demangle(name[0]), text)[:400])
            for text in _TOOL_ERROR.findall(log)
        )
