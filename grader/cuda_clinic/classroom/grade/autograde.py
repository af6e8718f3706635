"""Make `nbgrader autograde` and the formgrader's button grade lessons as `clinic grade` does.

Replacing nbgrader's `Execute` stage would give them our judge and no more: before any stage runs, its converter has
already skipped a renamed file and failed on a byte-order mark. It has no setting for another converter, so a
course's configuration calls `install`, which wraps the one method that both callers use. Assignments that are not
our lessons still go to nbgrader's own.
"""

import functools
import os
from fnmatch import fnmatchcase
from pathlib import Path

from nbgrader.converters import Autograde, NbGraderException
from nbgrader.utils import temp_attrs
from traitlets import Bool, Enum, Integer
from traitlets.config import Configurable

from cuda_clinic.authoring.settings import CONFIG_FILE
from cuda_clinic.classroom.course import Course
from cuda_clinic.errors import ClinicError


class ClinicAutograde(Configurable):
    """What `c.ClinicAutograde` sets in nbgrader_config.py."""

    backend = Enum(("auto", "gpu", "emulator"), "auto", help="CLINIC_BACKEND overrides it.").tag(config=True)
    sandbox = Bool(True, help="Whether students' code runs in bubblewrap.").tag(config=True)
    jobs = Integer(None, allow_none=True, min=1, help="How many submissions are judged at once.").tag(config=True)


@functools.cache
def install() -> None:
    stock_start = Autograde.start

    def start(converter: Autograde) -> None:
        directory = converter.coursedir
        if "ClinicAutograde" not in converter.config or not Path(directory.root, CONFIG_FILE).is_file():
            return stock_start(converter)  # another course, served by the same formgrader
        course = Course(directory.root, converter.config)
        lessons = [name for name in course.assignments() if fnmatchcase(name, directory.assignment_id)]
        if not lessons:
            return stock_start(converter)
        for name in course.sources():
            if not fnmatchcase(name, directory.assignment_id):
                continue
            if name != directory.assignment_id and not course.students(name):
                continue  # a pattern may match assignments that nobody has handed in yet
            if name in lessons:
                _grade(converter, course, name)
            else:
                with temp_attrs(directory, assignment_id=name):
                    stock_start(converter)

    Autograde.start = start


def _grade(converter: Autograde, course: Course, assignment: str) -> None:
    from cuda_clinic.classroom.grade.run import Options, grade, known_students
    from cuda_clinic.classroom.grade.summary import closing_lines, student_lines

    settings, pattern = ClinicAutograde(parent=converter), converter.coursedir.student_id
    excluded = converter.coursedir.student_id_exclude.split(",")
    students = [name for name in known_students(course, assignment) if name == pattern or fnmatchcase(name, pattern)]
    options = Options(
        on=os.environ.get("CLINIC_BACKEND") or settings.backend,
        need_gpu=False,
        sandboxed=settings.sandbox,
        jobs=settings.jobs,
        students=[name for name in students if name not in excluded],
        force=converter.force,
    )
    try:
        summary = grade(course, assignment, options)
    except ClinicError as error:
        converter.log.error("%s", error)
        raise NbGraderException(str(error)) from None
    for row in summary.students:
        for line in student_lines(row, summary.max_points):
            (converter.log.warning if row.standing == "held" else converter.log.info)("%s", line)
    if summary.backend != "gpu":
        converter.log.warning("These scores come from the emulator. No GPU was used.")
    for line in closing_lines(summary):
        converter.log.info("%s", line)
    if summary.machine_faults:
        raise NbGraderException("The machine failed for some submissions. Mend it and autograde again.")
