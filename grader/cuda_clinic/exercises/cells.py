"""Read a notebook as people really save it: in any usual encoding, with or without metadata, or as a script."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.scripts import split_script
from cuda_clinic.text import decode

MAX_FILE_BYTES = 100 << 20
STARTERS_KEY, STARTERS_VERSION = "cuda_clinic", 1  # where a released notebook's metadata records its starters
_SEND_NOTEBOOK = "Use the .ipynb file that JupyterLab saves."
_OTHER_FORMATS = {b"%PDF": "a PDF", b"PK\x03\x04": "a zip archive or an office document", b"\x1f\x8b": "compressed"}


@dataclass(frozen=True)
class Cell:
    kind: str  # "code", "markdown" or "raw"; or "cpp" for a whole CUDA C++ file
    source: str
    grade_id: str | None = None


def read_text(path: Path | str) -> str:
    """A text file's content, with `\\n` line ends."""
    path = Path(path)
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise ClinicError(f"{path} {problem}. Check the name, and the folder that you are in.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ClinicError(f"{path.name} is larger than {MAX_FILE_BYTES >> 20} MiB. Clear its outputs and save it.")
        content = path.read_bytes()
    except OSError as error:
        raise ClinicError(f"{path} cannot be read: {error.strerror}.") from error
    for signature, name in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise ClinicError(f"{path.name} is {name}, not a notebook or a script. {_SEND_NOTEBOOK}")
    text = decode(content).text
    if "\0" in text.rstrip("\0"):
        raise ClinicError(f"{path.name} holds binary data, not a notebook or a script. {_SEND_NOTEBOOK}")
    return _tidy(text.rstrip("\0\x1a"))


def _tidy(text: str) -> str:
    return re.sub(r"\r\r?\n?", "\n", text.lstrip("\ufeff")).encode(errors="replace").decode()


def read_notebook(path: Path | str) -> list[Cell]:
    """The cells of a notebook or of its export as a script, told apart by content. A `.cu` file is one cell."""
    path = Path(path)
    text = read_text(path)
    start = text.lstrip()[:200].lower()
    if not start:
        raise ClinicError(f"{path.name} is empty. Save it again, and check its size.")
    if start.startswith("<"):
        raise ClinicError(f"{path.name} is a web page (an HTML export?), not a notebook. {_SEND_NOTEBOOK}")
    if _is_cpp(path, text):
        return [Cell("cpp", text)]
    if start.startswith(("{", "[")) and not start.startswith("{\\rtf"):
        return _json_cells(text, path.name)
    if path.suffix.lower() == ".py" or re.search(r"^(# )?%%exercise |run_cell_magic\(.exercise", text, re.MULTILINE):
        return [Cell(kind, _tidy(source)) for kind, source in split_script(text)]
    raise ClinicError(f"{path.name} is neither a notebook nor a Python script. {_SEND_NOTEBOOK}")


def _is_cpp(path: Path, text: str) -> bool:
    """By its name, which may have gained an ending such as `.txt`, unless it is a notebook."""
    return bool({".cu", ".cpp"} & {suffix.lower() for suffix in path.suffixes}) and not text.lstrip().startswith("{")


def _json_cells(text: str, name: str) -> list[Cell]:
    try:
        notebook = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = "it holds a merge conflict" if "\n<<<<<<< " in text else f"it is not valid JSON ({error})"
        raise ClinicError(f"{name} is damaged: {cause}. Save it again from JupyterLab, or use a backup.") from error
    try:
        sheets = notebook.get("worksheets") or [notebook]  # format 3 kept its cells in worksheets
        return [_cell(cell) for sheet in sheets for cell in sheet["cells"]]
    except (AttributeError, KeyError, TypeError) as error:
        raise ClinicError(f"{name} is JSON, but holds no list of notebook cells. {_SEND_NOTEBOOK}") from error


def _cell(cell: dict[str, Any]) -> Cell:
    source = cell.get("source", cell.get("input")) or ""
    kind = cell.get("cell_type", "code")
    grade_id: Any = cell
    for key in ("metadata", "nbgrader", "grade_id"):
        grade_id = grade_id.get(key) if isinstance(grade_id, dict) else None
    return Cell(
        kind if kind in ("code", "raw") else "markdown",
        _tidy("".join(source)),
        grade_id if isinstance(grade_id, str) else None,
    )
