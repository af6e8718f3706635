"""The sizes at which an answer may stop working, though it is right on the exercise's usual inputs."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from cuda_clinic.exercises.declare import Language
from cuda_clinic.magic import without_magic
from cuda_clinic.trace import Trace

_LARGEST_BLOCK = 1024
_FOR_EVERYONE = 1 << 16  # past 16 bits, and past a block's shared memory
_LARGEST_SIZE = 1 << 22
_MOST_SIZES = 3
_MULTIPROCESSORS = 132  # of the emulated GPU
_CONSTANT = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{1,8}|\d[\d_]{0,9})u?l*(?:\s*(?:<<|\*\*|\*)\s*\d{1,7})*(?![\w.])", re.I)
_NUMBER = re.compile(r"(?<![\w.])\d{1,20}\.?\d*(?:e[-+]?\d{1,2})?", re.I)
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_FACTOR = re.compile(r"\b\d+\s*\*\s*\w+\[|(?<!/)/\s*\d+")  # a weight or a divisor
_NARROW = re.compile(r"(?:\bshort|int16_t)(?:\s+\w+\s*[=,)]|\s*\))|int16\(|(?:arange|astype)\(.*int16")
_16_BITS = re.compile(r"\bu?short\d?\b|int16|['\"][iu]2['\"]|\b__half|float16")
_FLOAT = re.compile(r"\b(?:float|double)[234]?\b|float(?:32|64)")
_BYTE_COUNTER = re.compile(r"(?:\bchar|int8_t)\s+\w+\s*(?:\[|=\s*0\b)")
_DEFINED = re.compile(r"(?:(?<=#define )|\b(?=\w+(?:, \w+)*\s*=[^=]))\w+")
_CAP = re.compile(r"\b(?:min|minimum|clamp)\b|\.clip\(|[<>][^;]*(?:\?|\belse\b)|\bif\b[^;]*>")


def threads_of_fixed_grid(traces: Sequence[Trace]) -> int:
    """The most threads that fit along an axis on which a kernel always had the same blocks; 0 if there is none."""
    sizes = defaultdict(set)
    for launch in (launch for trace in traces for launch in trace.launches):
        for axis, size in enumerate(zip(launch.grid, launch.block, strict=True)):
            sizes[launch.kernel, axis].add(size)
    most = 0
    for seen in sizes.values():
        blocks, threads = map(set, zip(*seen, strict=True))
        if len(blocks) == 1 and seen != {(1, 1)}:
            most = max(most, max(blocks) * (max(threads) if len(threads) == 1 else _LARGEST_BLOCK))
    return most


def suspect_sizes(
    source: str, language: Language, traces: Sequence[Trace], dtypes: Collection[np.dtype] = ()
) -> list[int]:
    """Sizes just past the limits that the answer's text suggests, and one for every answer. Largest first.

    A larger limit has to be written down: as a buffer's length, a narrow type, or a cap on the number of blocks.
    The text only chooses what to try, so a number that means something else costs a run and no points.
    `dtypes` are those of the exercise's own inputs and outputs.
    """
    whole, host = _code(source, language)
    limits = _constants(_FACTOR.sub(" ", whole))
    launched = {(launch.kernel, max(launch.block)) for trace in traces for launch in trace.launches}
    widths = {width for _, width in launched}
    may_outgrow_block = len(launched) > len(dict(launched)) and max(widths) < _LARGEST_BLOCK
    if may_outgrow_block or _has_narrow_type(whole, dtypes):
        limits.add(_LARGEST_SIZE // 2)
    limits |= {cap * width for cap in _caps(host) for width in widths}
    suggested = sorted((limit for limit in limits if _LARGEST_BLOCK < limit < _LARGEST_SIZE), reverse=True)
    return [limit + 2 for limit in sorted({*suggested[:_MOST_SIZES], _FOR_EVERYONE}, reverse=True)]


def written_numbers(source: str) -> tuple[float, ...]:
    """The numbers in an answer's text, without their signs."""
    return tuple(sorted({*map(float, _NUMBER.findall(source)), *_constants(source)}))


def _has_narrow_type(text: str, dtypes: Collection[np.dtype]) -> bool:
    """Whether there is a narrow variable, a 16-bit array that the data do not explain, or a float among integers."""
    return bool(
        _NARROW.search(text)
        or (dtypes and _16_BITS.search(text) and all(dtype.itemsize != 2 for dtype in dtypes))
        or _BYTE_COUNTER.search(text)
        or (dtypes and _FLOAT.search(text) and all(dtype.kind in "biu" for dtype in dtypes))
    )


def _caps(host: str) -> set[int]:
    """The numbers on the lines that may cap something, and on those that define the names which they use."""
    lines = host.splitlines()
    text = "\n".join(filter(_CAP.search, lines))
    for _ in range(2):
        names = set(re.findall(r"\w+", text))
        text += "".join(f"\n{line}" for line in lines if names & set(_DEFINED.findall(line)))
    caps = _constants(text)
    if "multiprocessorcount" in text.lower().replace("_", ""):
        return {cap * _MULTIPROCESSORS for cap in caps | {1}}
    return caps


def _code(source: str, language: Language) -> tuple[str, str]:
    """The text without comments, and the part of it that may choose a grid. The answer has run, so it parses."""
    if language == "cpp":
        text = _COMMENT.sub("", source)
        return text, re.sub(r"(?ms)^[^\n]*__(?:global|device)__[^;{]*\{.*?^\}", "", text)
    tree = ast.parse(without_magic(source))
    kernels = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and ";" in node.value:
            kernels.append(_COMMENT.sub("", node.value))
            node.value = ""
    host = "\n".join(ast.unparse(each) for each in tree.body if "__main__" not in ast.unparse(each).partition("\n")[0])
    return "\n".join([host, *kernels]), host


def _constants(text: str) -> set[int]:
    """The whole numbers, with products, powers and shifts of them worked out."""
    found = set()
    for written in _CONSTANT.findall(text):
        first, *rest = re.split(r"\s*(<<|\*\*|\*)\s*", written.lower().replace("_", ""))
        value = int(first.rstrip("ul"), 16 if "x" in first else 10)
        for operator, operand in zip(rest[::2], map(int, rest[1::2]), strict=True):
            small = min(operand, 32)
            value = min({"*": value * operand, "<<": value << small, "**": value**small}[operator], _LARGEST_SIZE)
        found.add(value)
    return found
