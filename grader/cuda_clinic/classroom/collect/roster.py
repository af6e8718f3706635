"""Who is in a table. A roster is a plain list, Canvas's gradebook export or Moodle's grading worksheet."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Literal

from cuda_clinic.classroom.collect.sources import UNREADABLE_LETTER
from cuda_clinic.classroom.collect.tables import Row, Table, number, read_table, squash, words
from cuda_clinic.classroom.times import in_utc, parse_time
from cuda_clinic.errors import ClinicError

Kind = Literal["canvas", "moodle", "plain"]

# Titles in order of preference. Case, spaces and punctuation do not count.
STUDENT_NUMBER = ("student id", "id", "user id", "id number", "student number", "SIS User ID", "identifier")
LOGIN = ("SIS Login ID", "username", "login", "login id", "netid", *STUDENT_NUMBER)
CANVAS_ID = ("canvas id", "canvas user id", "lms user id")
MOODLE_ID = ("participant", "participant id", "moodle id")
NAME = ("full name", "name", "student name", "student", "Vollständiger Name", "Nom complet", "Nombre completo")
FIRST_NAME = ("first name", "given name", "first", "forename", "Vorname", "Prénom")
LAST_NAME = ("last name", "family name", "surname", "last", "Nachname", "Nom de famille")
EMAIL = ("email", "email address", "mail")
SUBMITTED = ("submitted", "submitted at", "timestamp", "Last modified (submission)", "Zuletzt geändert (Abgabe)")
GROUP = ("group name", "group", "team", "Gruppe", "Groupe", "Grupo", "Gruppo", "Groep", "Grupa", "Группа")
STATUS = ("Status", "Statut", "Estado", "Stato", "Статус")
DRAFT_STATUSES = {"draft", "entwurf", "brouillon", "borrador", "kladwerk", "bozza", "rascunho", "черновик"}
MOODLE_GRADE = ("Grade", "Bewertung", "Note", "Calificación", "Nota", "Valutazione", "Cijfer", "Ocena", "Оценка")
TITLES = (*LOGIN, *CANVAS_ID, *MOODLE_ID, *NAME, *FIRST_NAME, *LAST_NAME, *EMAIL, *MOODLE_GRADE)

PARTICIPANT = re.compile(r"(\D{2,}?)\s*(\d+)")  # "Participant 7", "Teilnehmer/in7"
FEWEST_WORKSHEET_COLUMNS = 6


@dataclass(frozen=True)
class Person:
    """What one row says of a student. Any part may be empty."""

    login: str = ""
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    canvas_id: str = ""
    moodle_id: str = ""
    submitted: str = ""
    group: str = ""
    status: str = ""  # Moodle's
    label: str = field(default="", compare=False)  # the cells of a worksheet that Moodle may name the folder after

    @property
    def is_draft(self) -> bool:
        return not DRAFT_STATUSES.isdisjoint(words(self.status)[:1])

    @property
    def has_submitted(self) -> bool:
        """Whether the row gives a time for a submission. Moodle has "-" where there is none."""
        return self.submitted not in ("", "-")

    def may_be_called(self, name: str) -> bool:
        """Whether a platform's name for a submission has anything of this row's. An id may also be a group's."""
        if self.group and self.moodle_id:  # groups hand in here, so a likeness is not enough
            return set(words(name)) <= set(words(self.label or self.name)) and UNREADABLE_LETTER not in name
        known, given = ({word for word in words(text) if len(word) > 1} for text in (self.label or self.name, name))
        # Canvas runs the last and the first name together.
        joined = any(
            whole.startswith(word) or whole.endswith(word) for whole in given for word in known if self.canvas_id
        )
        unknown = not (known and given) or UNREADABLE_LETTER in name
        return unknown or joined or not known.isdisjoint(given) or squash(name) == squash(self.name)

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()

    def id_on(self, platform: str) -> str:
        return {"canvas": self.canvas_id, "moodle": self.moodle_id}.get(platform, "")


@dataclass(frozen=True)
class Roster:
    table: Table
    kind: Kind
    members: list[tuple[Row, Person]]
    name_columns: tuple[int, ...]

    @property
    def has_groups(self) -> bool:
        return any(person.group for _, person in self.members)


def read_roster(path: Path, encoding: str | None = None) -> Roster:
    table = read_table(path, TITLES, encoding)
    kind, columns = _columns(table)
    members = [(row, _person(row, columns)) for row in table.rows if _is_student(row, kind, columns)]
    if not members:
        raise ClinicError(
            f"{path} lists no students. It needs a header row with a column such as id, email or name, "
            f"and a row for each student. Line {table.header.line} was taken for the header."
        )
    _refuse_damaged_ids(path, members)
    names = (columns[part] for part in ("name", "first_name", "last_name"))
    return Roster(table, kind, _without_shared_emails(members), tuple(column for column in names if column is not None))


def submission_time(person: Person, zone: tzinfo | None) -> datetime | None:
    """The row's time in UTC, as nbgrader keeps it. None when the row has none, or nothing says which zone it is in."""
    if not person.has_submitted:
        return None
    time = parse_time(person.submitted, zone)
    if time is None and zone is not None:
        raise ClinicError(
            f"The roster gives the time {person.submitted!r} for {person.name or person.login}. Write it as "
            "2027-03-31 23:59, or download Moodle's worksheet in English, or leave out --timezone."
        )
    return in_utc(time, zone or UTC) if time and (time.tzinfo or zone) else None


def split_name(name: str) -> tuple[str, str]:
    """First and last name, from `Last, First` or `First Last`."""
    if "," in name:
        last, _, first = name.partition(",")
    else:
        first, _, last = name.rpartition(" ")
    return first.strip(), last.strip()


def _columns(table: Table) -> tuple[Kind, dict[str, int | None]]:
    columns = {
        "name": table.column(*NAME),
        "first_name": table.column(*FIRST_NAME),
        "last_name": table.column(*LAST_NAME),
        "email": table.column(*EMAIL),
        "submitted": table.column(*SUBMITTED),
        "login": table.column(*LOGIN),
        "canvas_id": table.column(*CANVAS_ID),
        "moodle_id": table.column(*MOODLE_ID),
        "group": table.column(*GROUP),
    }
    if columns["email"] is None:
        columns["email"] = _email_column(table)
    if (participants := _participant_column(table)) is not None:
        login = table.column("username", "ID number")
        # In a language that we do not know, the name still follows the identifier.
        whole = len(table.header.cells) >= FEWEST_WORKSHEET_COLUMNS
        label = participants + 1 if whole else None
        return "moodle", columns | {
            "moodle_id": participants,
            "login": login,
            "status": table.column(*STATUS),
            "label": label,
        }
    if _is_canvas(table):
        login = table.column("SIS Login ID", "SIS User ID")
        return "canvas", columns | {"canvas_id": table.column("ID"), "login": login}
    return "plain", columns


def _is_canvas(table: Table) -> bool:
    """Elsewhere `ID` may be a student number, which must not be taken for Canvas's."""
    if table.column("ID") is None:
        return False
    has_sections = table.column("Student") is not None and table.column("Section") is not None
    labelled = any(squash(row[0]) == "pointspossible" for row in table.rows)
    return has_sections or labelled or table.column("SIS Login ID", "SIS User ID") is not None


def _email_column(table: Table) -> int | None:
    for column in range(len(table.header.cells)):
        cells = [row[column] for row in table.rows if row[column]]
        if cells and all(re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", cell) for cell in cells):
            return column
    return None


def _participant_column(table: Table) -> int | None:
    """Moodle translates its headers, so its worksheet is known by what the cells hold."""
    for column in range(len(table.header.cells)):
        matches = [PARTICIPANT.fullmatch(row[column]) for row in table.rows if re.search(r"\d$", row[column])]
        prefixes = {squash(match[1]) if match else None for match in matches}
        if prefixes == {"participant"}:
            return column
        wide = len(table.header.cells) >= FEWEST_WORKSHEET_COLUMNS
        if column == 0 and wide and len(prefixes) == 1 and None not in prefixes and moodle_grade(table) is not None:
            return column
    return None


def moodle_grade(table: Table) -> int | None:
    """The worksheet's grade column: by its title, or as the one before the maximum, which all rows share."""
    if (titled := table.column(*MOODLE_GRADE)) is not None:
        return titled
    rows = [row for row in table.rows if PARTICIPANT.fullmatch(row[0])]
    for column in reversed(range(2, len(table.header.cells))):
        values = {number(row[column]) for row in rows}
        if len(values) == 1 and values.pop() and all(number(row[column - 1] or "0") is not None for row in rows):
            return column - 1
    return None


def _is_student(row: Row, kind: Kind, columns: dict[str, int | None]) -> bool:
    if kind == "canvas":
        return bool(row[columns["canvas_id"]])  # not "Points Possible", nor the row of posting policies
    if kind == "moodle":
        return bool(PARTICIPANT.fullmatch(row[columns["moodle_id"]]))
    return any(squash(row[column]) for part, column in columns.items() if part not in ("submitted", "group"))


def _person(row: Row, columns: dict[str, int | None]) -> Person:
    parts = {part: row[column] for part, column in columns.items()}
    name = parts.pop("name")
    if name and not (parts["first_name"] and parts["last_name"]):
        # Beside a column of first names, "Name" holds the last name.
        given = parts["first_name"]
        parts["first_name"], parts["last_name"] = (given, name) if given else split_name(name)
    if participant := PARTICIPANT.fullmatch(parts["moodle_id"]):
        parts["moodle_id"] = participant[2]
        named = f"{parts['first_name']} {parts['last_name']}".strip() or parts.get("label")
        parts["label"] = f"{participant[1]} {named}" if named else ""  # blind marking names folders "Participant"
    for part in ("login", "canvas_id", "moodle_id"):
        parts[part] = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", parts[part])  # a spreadsheet took it for a number
    parts["canvas_id"] = re.sub(r"[ ,.'’\u202f](?=\d{3})", "", parts["canvas_id"]).lstrip("0")
    return Person(**parts)


def _without_shared_emails(members: list[tuple[Row, Person]]) -> list[tuple[Row, Person]]:
    """An address identifies its student, so a placeholder would make one student of several."""
    uses = Counter(person.email.casefold() for person in {person for _, person in members})
    personal = {email for email, count in uses.items() if count == 1 and "@" in email}
    return [(row, each if each.email.casefold() in personal else replace(each, email="")) for row, each in members]


def _refuse_damaged_ids(path: Path, members: list[tuple[Row, Person]]) -> None:
    seen: dict[tuple[str, str], tuple[Row, Person]] = {}
    for row, person in members:
        for part in ("login", "canvas_id", "moodle_id"):
            value = getattr(person, part)
            if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", value):
                raise ClinicError(
                    f"{path}, line {row.line}: a spreadsheet has rounded the id to {value}. Download the file again."
                )
            first_row, first = seen.setdefault((part, value.casefold()), (row, person))
            if value and first != person:
                raise ClinicError(
                    f"{path}, lines {first_row.line} and {row.line}: two different rows have the id {value!r}. "
                    "Correct or remove one."
                )
