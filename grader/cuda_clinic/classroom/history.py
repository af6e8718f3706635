"""What the gradebook's marks are about, which nbgrader has no column for.

It is kept in a table of our own inside the gradebook, so that it is committed, backed up and restored with the marks.
"""

from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Column, MetaData, String, Table, Text, inspect, select
from sqlalchemy.orm import Session

from cuda_clinic import codec
from cuda_clinic.errors import ClinicError

FORMAT = 1
State = Literal["absent", "ungraded", "held", "unmarked", "final"]

TABLE = Table(
    "cuda_clinic_history",
    MetaData(),
    Column("assignment_id", String(32), primary_key=True),
    Column("student_id", String(128), primary_key=True),
    Column("content", Text, nullable=False),
)
WHOLE_CLASS = ""  # in place of a student's id


@dataclass(frozen=True)
class Reported:
    """A student's standing, as far as a later one is compared with it."""

    state: State
    raw: float | None = None
    late_penalty: float = 0

    @property
    def points(self) -> float | None:
        return None if self.raw is None else round(max(0, self.raw - self.late_penalty), 6)


@dataclass
class History:
    """One student's, for one assignment. Cells go by grade id, and answers by `Submission.fingerprint`."""

    format: int = FORMAT
    digest: str = ""  # of the submitted folder that the automatic scores are for
    contents: str = ""  # of its files, whatever their names and time
    flags: tuple[str, ...] = ()
    answers: dict[str, str] = field(default_factory=dict)  # as last graded
    marked: dict[str, str] = field(default_factory=dict)  # for each outdated mark, the answer that it was given for
    commented: dict[str, tuple[str, str]] = field(default_factory=dict)  # each comment's text, and its answer
    removed: dict[str, float] = field(default_factory=dict)  # the points of cells that left the lesson since grading
    extension: float = 0  # in seconds, until there is a submission's row to hold it
    reported: Reported | None = None  # by the last `clinic grade` that ran to its end
    released: tuple[str, ...] = ()  # for WHOLE_CLASS: the `wording` of every cell that students were ever given


class Histories:
    """One assignment's rows of the table. Nothing here commits."""

    def __init__(self, db: Session, assignment_id: str) -> None:
        self._db, self._assignment_id = db, assignment_id
        self._exists = inspect(db.connection()).has_table(TABLE.name)
        self._rows = TABLE.c.assignment_id == assignment_id

    def students(self) -> list[str]:
        query = select(TABLE.c.student_id).where(self._rows, TABLE.c.student_id != WHOLE_CLASS)
        return list(self._db.scalars(query)) if self._exists else []

    def read(self, student: str) -> History:
        query = select(TABLE.c.content).where(self._rows, TABLE.c.student_id == student)
        content = self._db.scalar(query) if self._exists else None
        history = codec.loads(History, content) if content else History()
        if history.format > FORMAT:
            raise ClinicError("The gradebook was written by a newer CUDA Clinic. Upgrade this one.")
        return history

    def write(self, student: str, history: History) -> None:
        if not self._exists:
            TABLE.create(self._db.connection(), checkfirst=True)
            self._exists = True
        self._db.execute(TABLE.delete().where(self._rows, TABLE.c.student_id == student))
        row = {"assignment_id": self._assignment_id, "student_id": student, "content": codec.dumps(history)}
        self._db.execute(TABLE.insert(), row)

    def remember_release(self, wordings: set[str]) -> frozenset[str]:
        """Add to the cells that students were given, and return all of them."""
        known = set(self.read(WHOLE_CLASS).released)
        if not wordings <= known:
            self.write(WHOLE_CLASS, History(released=tuple(sorted(known | wordings))))
        return frozenset(known | wordings)
