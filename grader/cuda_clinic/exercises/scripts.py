"""Cut a notebook that was exported as a Python script back into cells.

Exporters disagree about a cell magic. JupyterLab wraps the cell in a call of `run_cell_magic`, VS Code leaves it as
it is, Jupytext comments out the magic's line, and Colab comments out the whole cell.
"""

import ast
import re
from collections.abc import Iterator

_DIVIDER = re.compile(r"^(# In\[.*\]:|# ?%%(?:[ \t].*)?|# Commented out IPython magic.*)[ \t]*$\n?", re.MULTILINE)
_WRAPPED = re.compile(r"^get_ipython\(\)\.run_cell_magic(\(.*\))[ \t]*$", re.MULTILINE)
# With a comment above it, JupyterLab takes a cell magic for a line magic.
_MISTAKEN = re.compile(r"^get_ipython\(\)\.run_line_magic\('%(exercise|cuda)', '(.*)'\)$", re.MULTILINE)
_COMMENTED_CELL = re.compile(r"^# %%(?:exercise|cuda)\b.*\n(?:#.*(?:\n|\Z))+", re.MULTILINE)
_COMMENTED_LINE = re.compile(r"^# (?=%%(?:exercise|cuda)\b)", re.MULTILINE)
_TRAILING_PROSE = re.compile(r"(?:\A|\n\n\n)(?=# )")


def split_script(text: str) -> Iterator[tuple[str, str]]:
    """Each cell's kind and source."""
    pieces = ["", *_DIVIDER.split(text)]
    for divider, chunk in zip(pieces[::2], pieces[1::2], strict=True):
        if "[markdown]" in divider:
            yield "markdown", _uncomment(chunk).strip()
        elif divider.startswith("# In["):
            code, prose = _split_prose(chunk.strip("\n"))
            yield from _code_cells(code)
            yield from (("markdown", _uncomment(block)) for block in prose.split("\n\n") if block.strip())
        else:
            yield from _code_cells(chunk)


def _uncomment(text: str) -> str:
    return re.sub(r"^# ?", "", text, flags=re.MULTILINE)


def _split_prose(chunk: str) -> tuple[str, str]:
    """JupyterLab writes Markdown cells as comments after the code cell before them."""
    last_code = max((match.end() for match in re.finditer(r"^[^#\n].*$", chunk, re.MULTILINE)), default=0)
    start = _TRAILING_PROSE.search(chunk, last_code)
    return (chunk[: start.start()], chunk[start.end() :]) if start else (chunk, "")


def _code_cells(chunk: str) -> Iterator[tuple[str, str]]:
    for index, piece in enumerate(_WRAPPED.split(chunk)):
        if index % 2:
            yield "code", _unwrap(piece)
            continue
        commented = _COMMENTED_CELL.search(piece)
        if commented and re.search(r"^# (def |import |#include|__global__)", commented[0], re.MULTILINE):
            yield "code", _uncomment(commented[0])
            piece = piece[: commented.start()] + piece[commented.end() :]
            yield from _code_cells(piece)
        elif piece.strip():
            yield "code", _COMMENTED_LINE.sub("", _MISTAKEN.sub(r"%%\1 \2", piece)).strip("\n")


def _unwrap(arguments: str) -> str:
    try:
        name, line, body = ast.literal_eval(arguments)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return arguments
    return f"%%{name} {line}\n{body}"
