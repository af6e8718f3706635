"""Hands a `%%cuda` or `%%exercise` cell to its magic exactly as the editor holds it.

IPython refuses a cell magic under a comment, drops blank lines above it, and edits lines that look like prompts.
Grading reads the cell's own text, and findings cite the editor's lines, so the notebook must see the same text.
"""

import re

from cuda_clinic.magic import MAGIC_LINE


def exercise_words(source: str) -> list[str]:
    """The words on the cell's `%%exercise` line, its id among them, even where the line or the cell is in disorder."""
    found = MAGIC_LINE.search(source)
    return re.findall(r"[\w-]+", found[2]) if found and found[1] == "exercise" else []


def pass_whole_cell(lines: list[str]) -> list[str]:
    """An IPython input transformer. The magic's body becomes the whole cell, its `%%` line included."""
    source = "".join(lines)
    found = MAGIC_LINE.search(source)
    if not found:
        return lines
    above = source[: found.start()]
    in_string = above.count('"""') % 2 or above.count("'''") % 2
    if in_string or above.lstrip().startswith("%%"):  # merely quoted, or inside another magic such as %%time
        return lines
    return [f"get_ipython().run_cell_magic({found[1]!r}, '', {source!r})\n"]


def whole_cell(name: str, line: str, body: str) -> str:
    """The cell's text, whether it came through the transformer or from a direct call of the magic."""
    return body if not line and MAGIC_LINE.search(body) else f"%%{name} {line}\n{body}"
