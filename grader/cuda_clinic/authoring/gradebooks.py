"""Open a course's gradebook without replacing a lost one, and keep backups of it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from nbgrader.api import Gradebook, InvalidEntry
from sqlalchemy.exc import DatabaseError

from cuda_clinic.errors import ClinicError

BACKUPS_KEPT = 20


@contextmanager
def open_gradebook(url: str, course_id: str) -> Iterator[Gradebook]:
    """nbgrader alone would put an empty gradebook in the place of a lost one."""
    file = sqlite_file(url)
    try:
        if file and not file.exists():
            raise ClinicError(f"The gradebook {file} is missing. {_restore_advice(file)}")
        if file and _was_used(file) and not _has_assignments(file):
            raise ClinicError(f"The gradebook {file} is empty, so its marks are gone. {_restore_advice(file)}")
        with Gradebook(url, course_id) as gradebook:
            yield gradebook
    except (DatabaseError, InvalidEntry, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error))
        if "locked" in cause:
            remedy = "Close whatever else is writing to it, and try again."
        elif any(sign in cause for sign in ("full", "I/O", "readonly", "unable to open")):
            remedy = "Check that its disk has free space and can be written to, and try again. Finished work is kept."
        else:
            remedy = _restore_advice(file)
        raise ClinicError(f"The gradebook cannot be used: {cause}. {remedy}") from error


def sqlite_file(url: str) -> Path | None:
    return Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite:///") else None


def back_up(url: str) -> None:
    """Copy the gradebook, unless this state of it has a copy. Call it under the course's lock."""
    if not (file := sqlite_file(url)) or not _has_assignments(file):
        return
    changed = datetime.fromtimestamp(file.stat().st_mtime, UTC)
    backup = _backup_folder(file) / f"{file.stem}-{changed:%Y-%m-%d-%H%M%S.%f}.db"
    if backup.exists():
        return
    backup.parent.mkdir(parents=True, exist_ok=True)
    draft = backup.with_name(f".draft-{os.getpid()}")
    try:
        with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)  # whole, even while the formgrader writes
            if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):  # it must not become the latest backup
                raise sqlite3.DatabaseError("it is damaged")
        draft.replace(backup)
    finally:
        draft.unlink(missing_ok=True)
    for old in _backups(file)[:-BACKUPS_KEPT]:
        old.unlink()


def _backup_folder(file: Path) -> Path:
    return file.parent / ".clinic" / "backups"


def _backups(file: Path) -> list[Path]:
    """The oldest first."""
    return sorted(path for path in _backup_folder(file).glob("*.db") if path.name.startswith(f"{file.stem}-"))


def _was_used(file: Path) -> bool:
    return not file.stat().st_size or bool(_backups(file)) or (file.parent / ".clinic" / "results").exists()


def _has_assignments(file: Path) -> bool:
    with closing(sqlite3.connect(file)) as db:
        has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'assignment'").fetchone()
        return bool(has_table and db.execute("SELECT 1 FROM assignment").fetchone())


def _restore_advice(file: Path | None) -> str:
    if file and (backups := _backups(file)):
        return f"Copy the latest backup, {backups[-1]}, to its place, then run `clinic grade`."
    return "Restore it from a backup. A new one, from `nbgrader generate_assignment`, has no due dates or marks."
