"""Make an nbgrader course out of lessons."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from alembic.script import ScriptDirectory
from nbgrader.api import Base
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.dbutil import ALEMBIC_DIR
from nbgrader.preprocessors import SaveCells
from sqlalchemy import create_engine, text
from traitlets.config import Config

from cuda_clinic.authoring import preprocessor
from cuda_clinic.authoring.settings import CONFIG_FILE, refuse_awkward_path
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export.feedback import FeedbackExporter
from cuda_clinic.classroom.grade import autograde
from cuda_clinic.classroom.release import SaveLessonCells
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import bundled
from cuda_clinic.exercises.lessons import lesson_folders

FOLDERS = ("source", "release", "submitted", "autograded", "feedback")
DRAFT = ".draft-course-"
ENTRIES = (*FOLDERS, "gradebook.db", CONFIG_FILE)  # the configuration, which marks a course, arrives last


def configure(config: Config) -> None:
    """What every course's nbgrader_config.py calls."""
    preprocessor.configure(config)
    autograde.install()
    config.ClinicAutograde.sandbox = True
    steps = config.GenerateAssignment.preprocessors
    config.GenerateAssignment.preprocessors = [SaveLessonCells if step is SaveCells else step for step in steps]
    config.GenerateFeedback.exporter_class = FeedbackExporter


def create_course(root: Path, lessons: Sequence[Path] | None = None) -> Course:
    """Release the lessons, by default the bundled ones, in a new course. A failure leaves none of it behind."""
    if taken := [name for name in ENTRIES if (root / name).exists() or (root / name).is_symlink()]:
        raise ClinicError(f"{root} already has {', '.join(taken)}, so nothing was changed. Choose another folder.")
    refuse_awkward_path(root.resolve(), also="[*")  # nbgrader's own commands take these for a pattern
    if lessons is None:
        lessons = lesson_folders(bundled("solutions"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        for abandoned in root.glob(f"{DRAFT}*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=root) as draft:
            _fill(Path(draft), lessons)
            for name in ENTRIES:
                Path(draft, name).rename(root / name)
    except OSError as error:
        raise ClinicError(f"Cannot make a course in {root}: {error.strerror}. Choose another folder.") from error
    return Course(root)


def _fill(root: Path, lessons: Sequence[Path]) -> None:
    for name in FOLDERS:
        (root / name).mkdir()
    (root / CONFIG_FILE).write_bytes(resources.files(__package__).joinpath("nbgrader_config.txt").read_bytes())
    course = Course(root)
    course.directory.db_url = f"sqlite:///{course.root / 'gradebook.db'}"  # whatever the user's own settings say
    _create_gradebook(course.directory.db_url)
    litter = shutil.ignore_patterns("__pycache__", ".*")
    for lesson in lessons:
        shutil.copytree(lesson, course.folder("source", lesson.name), ignore=litter, copy_function=shutil.copyfile)
        _release(course, lesson.name)


def _create_gradebook(url: str) -> None:
    """nbgrader would run the `alembic` program for this, which is slow and need not be on the PATH."""
    engine = create_engine(url)
    with engine.begin() as connection:
        Base.metadata.create_all(connection)
        connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)"))
        head = ScriptDirectory(ALEMBIC_DIR).get_current_head()
        connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": head})
    engine.dispose()


def _release(course: Course, assignment: str) -> None:
    course.directory.assignment_id = assignment
    log = logging.Logger(__name__, logging.ERROR)
    try:
        GenerateAssignment(coursedir=course.directory, config=course.config, log=log).start()
    except NbGraderException as error:
        raise ClinicError(f"nbgrader cannot release {assignment}. `clinic build` says what is wrong.") from error
