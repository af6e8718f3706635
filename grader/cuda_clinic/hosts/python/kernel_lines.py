"""From the lines of a kernel's source to the lines of the editor.

The source reaches CuPy as a finished string, however it was put together. So its lines are matched by their text
against the program's string literals: exactly and in order where they can be, and by likeness where a value was
substituted.
"""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from cuda_clinic.hosts.python.script import Script

Passage = list[tuple[str, int]]  # the lines in one statement's strings: bare text, and the line in the editor
_LITERAL = re.compile(r"""#[^\n]*|([A-Za-z]*)('''|\"\"\"|'|")((?:\\.|[^\\])*?)\2""", re.S)
_BREAK = re.compile(r"(\\\n|\\n|\n|\\\\)")
_ALIKE = 0.5
_MOST_COMPARISONS = 20_000


def editor_lines(code: str, script: Script, near: int | None) -> list[int | None]:
    """The editor's line for each line of `code`. `near` is the line that handed it to CuPy."""
    wanted = [_bare(line) for line in code.split("\n")]
    found: list[int | None] = [None] * len(wanted)
    texts = set(filter(None, wanted))

    def merit(passage: Passage) -> tuple[int, bool, int]:
        distance = (near or 0) - passage[0][1]
        return -sum(map(len, texts & {text for text, _ in passage})), distance < 0, abs(distance)

    passages = sorted(_passages(script), key=merit)
    for passage in passages:
        _align(wanted, found, passage)
    _guess(wanted, found, [line for passage in passages for line in passage])
    last = next(filter(None, found), near)
    return [last := line or last for line in found]


def _bare(text: str) -> str:
    """Text without what escapes, doubled braces and indentation change."""
    return re.sub(r"\\t|[\s\\{}%]", "", text) or re.sub(r"(.)\1+", r"\1", text.strip())


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def _align(wanted: list[str], found: list[int | None], passage: Passage) -> None:
    """Place the lines that a passage holds, and those that differ from it only between such lines."""
    open_lines = [index for index, text in enumerate(wanted) if text and found[index] is None]
    ours, written = [wanted[index] for index in open_lines], [text for text, _ in passage]
    if not any(re.search(r"\w", text) for text in set(ours) & set(written)):
        return
    steps = SequenceMatcher(None, ours, written, autojunk=False).get_opcodes()
    for number, (action, start, stop, other_start, other_stop) in enumerate(steps):
        enclosed = 0 < number < len(steps) - 1 and stop - start == other_stop - other_start
        if action == "equal" or enclosed:
            for index, (text, line) in zip(open_lines[start:stop], passage[other_start:other_stop], strict=True):
                found[index] = line if text == wanted[index] or _likeness(text, wanted[index]) > 0.2 else None


def _guess(wanted: list[str], found: list[int | None], lines: Passage) -> None:
    """Give each line that is left the most similar one, and of equals the first after its predecessor."""
    left = [index for index, text in enumerate(wanted) if text and found[index] is None]
    if not lines or len(left) * len(lines) > _MOST_COMPARISONS:
        return
    for index in left:
        before = next(filter(None, reversed(found[:index])), 0)
        ranks = ((_likeness(wanted[index], text), line > before, -abs(line - before), line) for text, line in lines)
        likeness, *_, line = max(ranks)
        if likeness >= _ALIKE:
            found[index] = line


def _passages(script: Script) -> Iterator[Passage]:
    for statement in ast.walk(script.tree):
        if isinstance(statement, ast.stmt):
            nodes = sorted(_strings(statement), key=lambda node: (node.lineno, node.col_offset))
            if passage := [line for node in nodes for line in _lines(_text(script, node), node.lineno) if line[0]]:
                yield passage


def _text(script: Script, node: ast.expr) -> str:
    rows = re.split(r"\r\n?|\n", script.source)[node.lineno - 1 : node.end_lineno]
    rows[-1] = rows[-1].encode()[: node.end_col_offset].decode()
    return "\n".join(rows).encode()[node.col_offset :].decode()


def _strings(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.JoinedStr) or (isinstance(child, ast.Constant) and isinstance(child.value, str)):
            yield child
        elif not isinstance(child, ast.stmt):
            yield from _strings(child)


def _lines(literals: str, first_line: int) -> Iterator[tuple[str, int]]:
    """The lines of the string that some adjacent literals make, each with the editor's line on which it starts."""
    text, start = "", first_line
    for literal in _LITERAL.finditer(literals):
        if not literal[2]:
            continue
        line, raw = first_line + literals.count("\n", 0, literal.start()), "r" in literal[1].lower()
        for piece in _BREAK.split(literal[3]):
            if piece == "\n" or piece == ("\\\n" if raw else "\\n"):
                yield _bare(text), start
                text = ""
            elif piece != "\\\n":
                start = start if text.strip() else line
                text += piece
            line += piece.count("\n")
    yield _bare(text), start
