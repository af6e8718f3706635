"""Read what one student handed in: choose the file, and lift the answers out of it."""

import datetime
import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuda_clinic.classroom.digests import submission_digest, submitted_files
from cuda_clinic.classroom.grade.written import find_written
from cuda_clinic.classroom.handout import Handout, text_of
from cuda_clinic.classroom.times import TIMESTAMP_FILE, read_stamp
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder, find_answers, read_notebook
from cuda_clinic.exercises.answers import essence

RECEIPTS = (TIMESTAMP_FILE, "submission_secret.txt")  # nbgrader's, not the student's
FILES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Submission:
    """An unreadable submission has no `file`, and its flags say why."""

    digest: str = ""
    timestamp: datetime.datetime | None = None
    file: str = ""
    answers: dict[str, str] = field(default_factory=dict)  # by exercise id
    written: dict[str, str] = field(default_factory=dict)  # by grade id, as `find_written` gives them
    notes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def answer_digests(self) -> dict[str, str]:
        texts = self.answers | self.written
        return {name: hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for name, text in texts.items()}


def read_submission(folder: Path, lesson: LessonFolder, handout: Handout) -> Submission:
    # The digest comes first: should the files change while we read, the result is then seen to be stale.
    digest = submission_digest(folder)
    submission = replace(_read_best_file(folder, lesson, handout), digest=digest)
    if not (folder / TIMESTAMP_FILE).is_file():
        return submission
    if timestamp := read_stamp(folder):
        return replace(submission, timestamp=timestamp)
    return replace(submission, flags=(*submission.flags, "timestamp.txt holds no date, so lateness is unknown."))


def _read_best_file(folder: Path, lesson: LessonFolder, handout: Handout) -> Submission:
    """Prefer a file that was worked on, then the released name, then the most answers, then a notebook."""
    readable, problems = [], {}
    for path in submitted_files(folder):
        if path.name in RECEIPTS or path.name in handout.companions or path.name.startswith(("._", ".DS_Store")):
            continue
        name = str(path.relative_to(folder)).encode(errors="replace").decode()
        try:
            readable.append(_read_file(path, name, lesson, handout))
        except ClinicError as error:
            problems[name] = str(error).replace(str(path), name)

    def merit(candidate: Submission) -> tuple[bool, bool, int, bool]:
        work = _work(candidate, handout)
        return bool(work), candidate.file == handout.file, len(work), candidate.file.endswith(".ipynb")

    best = max(readable, key=merit, default=None)
    if best is None:
        return Submission(flags=tuple(problems.values()) or ("The submission holds no notebook.",))
    # An untouched copy of the handout must not turn the unreadable file beside it into a zero.
    if problems and not _work(best, handout):
        return Submission(flags=(*problems.values(), f"{best.file} holds only the starters."))
    notes = [f"Graded {best.file}, in place of {handout.file}."] if best.file != handout.file else []
    flags = [
        f"{other.file} holds other answers than {best.file}, which was graded."
        for other in readable
        if not _work(other, handout).items() <= _work(best, handout).items()
    ]
    lost = [name for name in problems if name == handout.file or _is_damaged_notebook(folder / name)]
    flags += [f"{best.file} was graded, but: {problems[name]}" for name in lost]
    best = replace(best, notes=(*notes, *best.notes), flags=tuple(flags))
    return _doubt_blanks(best, [*problems, *(other.file for other in readable if _has_more_prose(other, best))])


def _is_damaged_notebook(path: Path) -> bool:
    """It may be the later copy. Another lesson's notebook, which can be read, is no such loss."""
    if path.suffix.lower() != ".ipynb":
        return False
    try:
        read_notebook(path)
    except ClinicError:
        return True
    return False


def _has_more_prose(other: Submission, best: Submission) -> bool:
    return any(text and not best.written.get(name) for name, text in other.written.items())


def _doubt_blanks(best: Submission, elsewhere: list[str]) -> Submission:
    """A question is not certainly unanswered while another file, such as a PDF, may hold its answer."""
    answered = {name: text for name, text in best.written.items() if text}
    if not elsewhere or answered == best.written:
        return best
    note = f"A written answer is blank in {best.file}. Look for it in {', '.join(elsewhere[:FILES_NAMED])}."
    return replace(best, written=answered, notes=(*best.notes, note))


def _read_file(path: Path, name: str, lesson: LessonFolder, handout: Handout) -> Submission:
    cells = read_notebook(path)
    answers = find_answers(cells, lesson, handout.path)
    if not answers.sources:
        raise ClinicError(f"{name} holds no answer cell of {lesson.name}. It may be another lesson's file.")
    written = find_written(cells, handout)
    return Submission(file=name, answers=dict(answers.sources), written=written, notes=tuple(answers.notes))


def _work(submission: Submission, handout: Handout) -> dict[str, tuple[str, ...]]:
    """The code of the answers that are not the starters."""
    starters = handout.tagged
    code = {name: essence(source) for name, source in submission.answers.items()}
    return {name: answer for name, answer in code.items() if answer != essence(text_of(starters[name]))}
