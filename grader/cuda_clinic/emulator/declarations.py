"""The names that CUDA source gives to kernels, their parameters, structs and their members.

The compiler keeps none of these in PTX, so they are read from the text. This is no C++ parser: where a declaration
is not plain, it says nothing. Types, sizes and offsets never come from here; `signature` asks the compiler for them.
"""

import re
from collections.abc import Iterator

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#[ \t]*define(?:\\\n|[^\n])*', re.S | re.M)
_ATTRIBUTE = re.compile(r"\b(?:__launch_bounds__|__align__|alignas|__attribute__)\s*\((?:[^()]|\([^()]*\))*\)")
_KERNEL = re.compile(r"\b__global__\b[\w\s]*?(\w+)\s*\(((?:[^()]|\([^()]*\))*)\)")
_STRUCT = re.compile(
    r"\b(typedef\s+)?(?:struct\b|class(?=\s+\w+\s*\{\s*public\b))\s*(\w+)?\s*\{(?:\s*public\s*:)?([^{}]*)\}\s*(\w+)?"
)
_DECLARED = re.compile(r"[\w>*&\s](?<!\w)([A-Za-z_]\w*)\s*\)?\s*(?:\[[^\]]*\]\s*)*$")
_NO_NAMES = re.compile(r"void|bool|char|short|int|long|unsigned|signed|float|double|const|volatile|__restrict__")
_NOT_A_FIELD = re.compile(r"\b(?:static|using|typedef|friend|operator|enum|__device__|__host__)\b")


def kernels(source: str) -> dict[str, tuple[str, ...]]:
    """The parameter names of each kernel, templates included. An unnamed parameter has an empty name."""
    return {
        match[1]: tuple(_declared(part) for part in _split(match[2]) if part.strip() not in ("", "void"))
        for match in _KERNEL.finditer(_code(source))
    }


def plain_kernels(source: str) -> list[str]:
    """The kernels that their bare name identifies: no template, and in no namespace."""
    code = _outermost(_code(source), keep=0)
    return [match[1] for match in _KERNEL.finditer(code) if not _is_template(code, match.start())]


def structs(source: str) -> dict[str, tuple[str, ...]]:
    """The member names of each plain top-level struct or public class. One whose members are unclear has none."""
    code = _outermost(_code(source), keep=1)
    found = {}
    for match in _STRUCT.finditer(code):
        name = match[2] or (match[1] and match[4])
        if name and _depth(code, match.start()) == 0 and not _is_template(code, match.start()):
            found[name] = _members(match[3])
    return found


def _code(source: str) -> str:
    return _ATTRIBUTE.sub(" ", _NOT_CODE.sub(" ", source))


def _outermost(code: str, keep: int) -> str:
    """The code with each block that lies deeper than `keep` replaced by `@;`. `extern "C" {` opens no block."""
    kept, counted = [], []
    for token in re.split(r"(\bextern\s*\{|[{}])", code):
        if token.endswith("{"):
            counted.append(token == "{")
            if token == "{" and sum(counted) <= keep + 1:
                kept.append("{" if sum(counted) <= keep else "@;")
        elif token == "}":
            if counted and counted.pop() and sum(counted) < keep:
                kept.append(token)
        elif sum(counted) <= keep:
            kept.append(token)
    return "".join(kept)


def _depth(code: str, position: int) -> int:
    return code.count("{", 0, position) - code.count("}", 0, position)


def _is_template(code: str, position: int) -> bool:
    start = max(code.rfind(end, 0, position) for end in ";}")
    return bool(re.search(r"\btemplate\b", code[start + 1 : position]))


def _members(body: str) -> tuple[str, ...]:
    names = []
    for statement in filter(str.strip, body.split(";")):
        declaration = statement.partition("=")[0]
        if _NOT_A_FIELD.search(declaration) or ("(" in declaration and statement.endswith("@")):
            continue
        if re.search(r"[#@(&]|(?<!:):(?!:)", declaration) or ("=" in statement and "," in statement):
            return ()
        names += [_declared(" " + part) for part in _split(declaration)]
    return tuple(names) if all(names) else ()


def _split(text: str) -> Iterator[str]:
    """The parts between the commas that stand outside all brackets."""
    depth = start = 0
    for position, character in enumerate(text):
        depth += (character in "(<[") - (character in ")>]")
        if character == "," and depth == 0:
            yield text[start:position]
            start = position + 1
    yield text[start:]


def _declared(declaration: str) -> str:
    match = _DECLARED.search(re.sub(r"(?<=\w)\s*\)", "", declaration.partition("=")[0]))
    return match[1] if match and not _NO_NAMES.fullmatch(match[1]) else ""
