"""An ordinary notebook's code cells as one Python program, in which every line keeps its place.

The program is a listing whose files are the cells, so a finding's place reads "line 3 of cell 5". Cells are counted
from the top, Markdown included.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from textwrap import dedent

from cuda_clinic import listing
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.cells import Cell
from cuda_clinic.findings import Finding, Run
from cuda_clinic.magic import MAGIC_LINE

_PRELUDE = "display = print; from sys import displayhook as _show"
_RUN_ONCE = ("time", "timeit", "prun", "capture")
_CELL_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*)[ \t]*%%(\w+)[ \t]*(.*)")
_ESCAPED = re.compile(
    r"(?P<indent>\s*)(?:(?P<target>[\w., ]+?)\s*=\s*)?(?:%(?P<magic>\w+)\s*(?P<rest>.*)|(?:!|pip |conda ).*)"
)
_HELP = re.compile(r"(\s*)(\?{1,2}[\w.*]+|[\w.*]+\?{1,2})\s*")
_TIMEIT_OPTIONS = re.compile(r"(?:-[qotc]*[nrp]\s*\d+\s*|-[qotc]+(?:\s+|$))*")
_SETTING = re.compile(r"(\w+)(?:\s*=\s*|\s+)(.*)")
_CUDA_MAGICS = ("cuda", "cu", "cuda_group_save", "cuda_group_run")
_COMPILING = re.compile(r"^[ \t]*!?[ \t]*(?:\S*/)?nvcc[ \t].*\.cu\b.*", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)
# What `name = %timeit -o ...` gives.
_CLOCK = "__import__('time').perf_counter()"
_TIMED = "__import__('types').SimpleNamespace(average=_t, best=_t, worst=_t, stdev=0.0, timings=[_t], all_runs=[_t])"


@dataclass
class NotebookProgram:
    source: str = ""  # as it is run
    shown: str = ""  # as it was written
    notes: list[str] = field(default_factory=list)  # about what is not run as Jupyter would
    unchecked: list[Finding] = field(default_factory=list)  # for CUDA code that is skipped

    def as_written(self, run: Run) -> Run:
        """The run with the notebook's own text, and with its messages' lines counted in their cells."""
        if not self.shown:
            return run
        named = (replace(each, message=listing.with_file_names(self.shown, each.message)) for each in run.findings)
        return replace(run, source=self.shown, findings=(*named, *self.unchecked))


def as_program(cells: Sequence[Cell], name: str) -> NotebookProgram:
    code = {f"cell {number}": cell.source for number, cell in enumerate(cells, 1) if cell.kind == "code"}
    if not any(source.strip() for source in code.values()):
        raise ClinicError(f"{name} has no code to run.")
    if any(found[1] == "exercise" for source in code.values() for found in MAGIC_LINE.finditer(source)):
        raise ClinicError(f"{name} is a lesson, whose cells each run alone. Use `clinic check` for it.")
    skipped: dict[str, list[str]] = {}
    futures = {line for source in code.values() for line in _FUTURE.findall(source)}  # they must come first
    plain = {cell: _plain(_FUTURE.sub("", source), skipped.setdefault(cell, [])) for cell, source in code.items()}
    plain = {cell: _showing_last_value(source, code[cell]) for cell, source in plain.items()}
    prelude = "; ".join([*sorted(futures), _PRELUDE])
    left_out = [f"{', '.join(dict.fromkeys(what))} in {cell}" for cell, what in skipped.items() if what]
    notes = [f"These were skipped: {'; '.join(left_out)}."] * bool(left_out)
    if any("%timeit" in source for source in code.values()):
        notes.append("What `%timeit` would repeat was run once.")
    shown, starts = listing.join("", code)
    unchecked = [each for cell in code if skipped[cell] for each in _skipped_cuda(code[cell], starts[cell])]
    return NotebookProgram(listing.join(prelude, plain)[0], shown, notes, unchecked)


def _skipped_cuda(source: str, start: int) -> Iterator[Finding]:
    """Without these, a notebook none of whose kernels ran would look fine."""
    magic = _CELL_MAGIC.match(source)
    if magic and magic[2] in _CUDA_MAGICS:
        place, advice = magic.start(2), "Save the cell's code as a file, and give that to `clinic run`."
    elif command := _COMPILING.search(source):
        place, advice = command.start(), "Give the same files and options to `clinic run`, in place of `nvcc`."
    else:
        return
    message = f"this cell's CUDA code was not checked\nIt is a program of its own.\n{advice}"
    yield Finding("unsupported", "error", start + source.count("\n", 0, place) + 1, message)


def _showing_last_value(source: str, written: str) -> str:
    """As Jupyter does, for a cell that ends in an expression without a semicolon."""
    lines = source.split("\n")
    if _first_error(lines) is not None:
        return source
    try:
        with warnings.catch_warnings(action="ignore"):
            *_, last = ast.parse(source).body
    except (ValueError, RecursionError, MemoryError):  # it is empty, or running it will report why
        return source
    first, end = last.lineno - 1, (last.end_lineno or last.lineno) - 1
    if not isinstance(last, ast.Expr) or lines[first] not in written.split("\n"):
        return source
    before, after = (part.decode() for part in _cut(lines[end], last.end_col_offset or 0))
    if after.lstrip().startswith(";"):
        return source
    lines[end] = f"{before})){after}"
    lines[first] = b"_show((".join(_cut(lines[first], last.col_offset)).decode()
    return "\n".join(lines)


def _cut(line: str, column: int) -> tuple[bytes, bytes]:
    """Python counts columns in bytes."""
    return line.encode()[:column], line.encode()[column:]


def _plain(source: str, skipped: list[str]) -> str:
    """Only a line that Python refuses can be a magic, so `%` and `!` inside a kernel's text are left alone."""
    if found := _CELL_MAGIC.match(source):
        space, name, rest = found.groups()
        body = source[found.end() :]
        if name in _RUN_ONCE:
            setup = _TIMEIT_OPTIONS.sub("", rest, 1) if name == "timeit" else ""
            return _plain(space + setup + body, skipped)
        words, blank = rest.split(), "\n" * body.count("\n")
        if name in ("writefile", "file") and words:
            path, mode = words[-1].strip("'\""), "a" if {"-a", "--append"} & {*words} else "w"
            text = body[1:].removesuffix("\n") + "\n"
            return f"{space}with open({path!r}, {mode!r}) as _file: _file.write({text!r}){blank}"
        skipped.append(f"`%%{name}`")
        return "\n" * source.count("\n")
    lines = (dedent(source) if source.lstrip("\n").startswith((" ", "\t")) else source).split("\n")
    while (at := _first_error(lines)) is not None:
        end = next((number for number in range(at, len(lines)) if not lines[number].endswith("\\")), at)
        replacement = _unescaped("".join(line.removesuffix("\\") for line in lines[at : end + 1]), skipped)
        if replacement is None:
            break
        lines[at : end + 1] = [replacement, *[""] * (end - at)]
    return "\n".join(lines)


def _first_error(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse("\n".join(lines))
    except (ValueError, RecursionError, MemoryError):  # running the program will report it
        return None
    except SyntaxError as error:
        at = min(error.lineno or 1, len(lines)) - 1
        while at and lines[at - 1].endswith("\\"):
            at -= 1
        return at
    return None


def _unescaped(line: str, skipped: list[str]) -> str | None:
    """None for a line that is neither a magic nor a shell command."""
    if asked := _HELP.fullmatch(line):
        return f"{asked[1]}pass"
    found = _ESCAPED.fullmatch(line)
    if not found:
        return None
    indent, target, magic, statement = found.groups()
    assigned = f"{target} = " if target else ""
    if magic in ("env", "set_env") and (setting := _SETTING.fullmatch(statement.strip())):
        return f"{indent}__import__('os').environ[{setting[1]!r}] = {setting[2]!r}"
    if magic not in _RUN_ONCE:
        skipped.append(f"`%{magic}`" if magic else "shell commands")
        return f"{indent}{assigned}{'None' if magic else '[]'}"
    statement = _TIMEIT_OPTIONS.sub("", statement, 1) if magic == "timeit" else statement
    if target and magic == "timeit":
        return f"{indent}_t = {_CLOCK}; {statement.partition(' #')[0]}; _t = {_CLOCK} - _t; {assigned}{_TIMED}"
    return f"{indent}{assigned}{statement or 'pass'}"
