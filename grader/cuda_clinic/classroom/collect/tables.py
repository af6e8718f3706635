"""The one reader of tables: rosters and grade files, as people and spreadsheets save them.

Each row keeps the text that it came from, so that a grade file can be written back with only its grades changed.
"""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuda_clinic.errors import ClinicError
from cuda_clinic.text import decode

SEPARATORS = ",;\t|"
ROWS_SEARCHED_FOR_HEADER = 50
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def words(text: str) -> list[str]:
    """The runs of letters and digits, in any script, without their case."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in folded).split()


def squash(text: str) -> str:
    """What is left to compare of a header or a name: `Last_Name` and `last name` are the same."""
    return "".join(words(text))


def number(text: str) -> float | None:
    """A number with a decimal point or comma. Scores are too small to have a thousands separator."""
    text = unicodedata.normalize("NFKC", text).replace(",", ".")
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([Ee][-+]?\d\d?)?", text) else None


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


@dataclass
class Row:
    line: int
    cells: list[str]
    text: str  # as in the file, with its line end

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass
class Table:
    path: Path
    every_row: list[Row]
    header: Row
    rows: list[Row]  # those below the header that hold something
    separator: str
    encoding: str
    encoding_assumed: bool

    def column(self, *titles: str) -> int | None:
        """The column with the first of these titles that the table has."""
        for title in titles:
            found = [index for index, cell in enumerate(self.header.cells) if squash(cell) == squash(title)]
            if len({tuple(row[index] for row in self.rows) for index in found}) > 1:
                raise ClinicError(f"{self.path} has two different columns called {title!r}. Rename or remove one.")
            if found:
                return found[0]
        return None

    def put(self, row: Row, column: int, value: str) -> None:
        """Changes one cell and no other character of the row."""
        fields, line_end = self._split(row)
        for cells in (fields, row.cells):
            cells.extend([""] * (column + 1 - len(cells)))
        needs_quotes = any(special in value for special in (self.separator, '"', "\r", "\n"))
        fields[column] = '"' + value.replace('"', '""') + '"' if needs_quotes else value
        row.cells[column] = value
        row.text = self.separator.join(fields) + line_end

    def drop(self, columns: Collection[int]) -> None:
        """Takes whole columns out, and changes no other character."""
        for row in self.every_row[self.every_row.index(self.header) :]:
            fields, line_end = self._split(row)
            row.cells = [cell for index, cell in enumerate(row.cells) if index not in columns]
            row.text = self.separator.join(text for index, text in enumerate(fields) if index not in columns) + line_end

    def _split(self, row: Row) -> tuple[list[str], str]:
        """The row's cells as they are written, and its line end."""
        body, separator = row.text.rstrip("\r\n"), re.escape(self.separator)
        fields = re.findall(f'((?: *"(?:[^"]|"")*")?[^{separator}]*){separator}', body + self.separator)
        return fields, row.text[len(body) :]

    def to_bytes(self) -> bytes:
        text = "".join(row.text for row in self.every_row)
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ClinicError(
                f"{self.path} is in {self.encoding}, which cannot hold {text[error.start]!r}. Save it as CSV UTF-8."
            ) from error


def read_table(path: Path, titles: Collection[str], encoding: str | None = None) -> Table:
    """Reads a CSV file. The header is the early row with most of `titles` in it, or else the fullest."""
    text, used = decode(_read(path), encoding)
    if not text.strip():
        raise ClinicError(f"{path} is empty. Download or save it again.")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # Moodle puts a student's whole online text in a cell
    try:
        separator, header_line = _find_header(text, {squash(title) for title in titles})
    except csv.Error as error:
        raise ClinicError(f"{path} is not a table ({error}). Save it as CSV UTF-8.") from error
    every_row = _rows(path, text, separator)
    header = next(row for row in every_row if row.line == header_line)
    rows = [row for row in every_row if row.line > header_line and any(row.cells) and row.cells != header.cells]
    _refuse_shifted_rows(path, header, rows)
    assumed = not encoding and not used.startswith("utf")
    return Table(path, every_row, header, rows, separator, used, assumed)


def _read(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ClinicError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if content.startswith(WORKBOOK_SIGNATURES):
        raise ClinicError(f"{path} is a workbook or a zip, not a CSV file. Save it as CSV UTF-8.")
    return content


def _parse(text: str, separator: str, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 0
    for cells in reader:
        yield Row(start + 1, [_tidy(cell) for cell in cells], "".join(lines[start : reader.line_num]))
        start = reader.line_num


def _tidy(cell: str) -> str:
    """Without what pasting and spreadsheets put around a value."""
    cell = " ".join(unicodedata.normalize("NFC", re.sub("[\x00-\x08\x0e-\x1b\u200b\ufeff]", "", cell)).split())
    kept_as_text = re.fullmatch(r"""="(.*)"|'([\d=+@-].*)""", cell)
    return kept_as_text[1] or kept_as_text[2] or "" if kept_as_text else cell


def _find_header(text: str, titles: set[str]) -> tuple[str, int]:
    def likeness(candidate: tuple[str, Row]) -> tuple[int, int]:
        filled = [cell for cell in candidate[1].cells if cell]
        return len(titles.intersection(map(squash, filled))), len(filled)

    candidates = [
        (separator, row)
        for separator in SEPARATORS
        for row in itertools.islice(_parse(text, separator, strict=False), ROWS_SEARCHED_FOR_HEADER)
    ]
    separator, header = max(candidates, key=likeness)
    return separator, header.line


def _rows(path: Path, text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    try:
        for row in _parse(text, separator, strict=True):
            rows.append(row)
    except csv.Error as error:
        line = sum(len(io.StringIO(row.text, newline="").readlines()) for row in rows) + 1
        raise ClinicError(
            f"{path}, line {line}: a quotation mark is not closed where its cell ends. Mend it, or save the file again."
        ) from error
    return rows


def _refuse_shifted_rows(path: Path, header: Row, rows: list[Row]) -> None:
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise ClinicError(
                f"{path}, line {row.line}: there are more cells than the header on line {header.line} has. "
                "Put quotation marks around a cell that holds the separator."
            )
