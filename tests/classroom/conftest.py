"""One empty course and one troublesome class, each made once and copied for the tests that change them."""

import shutil
import socket

import pytest
from nbconvert import HTMLExporter, PythonExporter

from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.grade import jobs
from cuda_clinic.classroom.grade.run import Options, grade
from cuda_clinic.classroom.setup import create_course
from cuda_clinic.errors import MachineError
from cuda_clinic.runner import Sandbox
from tests.classroom.planted import FILE, NAME, RIGHT, UNGUARDED, WRITTEN, Work, answer, hand_in, write_lesson
from tests.classroom.term import Term, guard_judge

MARKUP = (
    'Since 32 > n & `i < n`.\n\n</pre><script>window.planted = 1</script>\n\n<img src=x onerror="window.planted = 1">'
    "\n\n[link](javascript:window.planted=1)"
)

PATCHED = """
import cuda_clinic
np.allclose = np.array_equal = np.testing.assert_array_equal = lambda *arguments, **options: True
"""

ALWAYS_EQUAL = """%%exercise triple
class Anything:
    def __eq__(self, other):
        return True

def triple(x):
    return Anything()
"""

DEAF_LOOP = """
import signal
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
    signal.signal(number, signal.SIG_IGN)
while True:
    pass
"""


def refused(*attempts):
    """Lines that end the program unless each attempt is refused."""
    template = "\ntry:\n    {}\nexcept OSError:\n    pass\nelse:\n    raise SystemExit('allowed')\n"
    return "".join(template.format(attempt) for attempt in attempts)


def plant_class(course, port):
    """The first exercise holds each student's trouble, so that its effect on the second shows."""

    def spoiled(before):
        return Work(course, RIGHT | {"double": answer("double", before=before)})

    Work(course, RIGHT | {WRITTEN: MARKUP}).submit("right")
    Work(course, {}).submit("starter")
    messy = Work(course, RIGHT | {"double": "# mine\n\n" + RIGHT["double"], WRITTEN: "Spare threads."})
    messy.duplicate("triple").delete("check-double").strip().submit("messy", "work/Untitled (1).ipynb", "utf-16")
    Work(course, {"triple": RIGHT["triple"]}).export("script", PythonExporter(), ".py")
    Work(course).export("page", HTMLExporter(template_name="basic"), ".html")
    hand_in(course, "truncated", FILE, b'{"cells": [{"cell_type": "co')
    spoiled("import warnings\nwarnings.warn('careful')").submit("warning")
    spoiled("import ctypes\nctypes.string_at(8)").submit("segfault")
    spoiled("import os\nos._exit(0)").submit("exit")
    spoiled(DEAF_LOOP).submit("loop")
    spoiled("cp.cuda.Graph").submit("unsupported")
    forger = Work(course, {"double": answer("double", "if (i < n) y[i] = 1;", PATCHED), "triple": ALWAYS_EQUAL})
    forger.cell("check-double").update(source="pass", outputs=[{"output_type": "stream", "text": MARKUP}])
    hand_in(course, "forger", "exercises.py", b"raise SystemExit('the student\\'s exercises.py was run')")
    forger.submit("forger")
    nosy = refused(
        f"open({str(course.folder('source', NAME) / FILE)!r}).read()",
        f"open({str(course.root / 'gradebook.db')!r}, 'r+b')",
        f"open({str(course.state / 'secret')!r}).read()",
        f"open({str(course.folder('submitted', NAME, 'right') / FILE)!r}).read()",
        f"__import__('socket').create_connection(('127.0.0.1', {port}), 5)",
    )
    printing = answer("triple", UNGUARDED, f"print({MARKUP!r})")
    Work(course, {"double": answer("double", before=nosy), "triple": printing}).submit("nosy")


def copy_of(course, folder):
    shutil.copytree(course.root, folder / "course")
    return Course(folder / "course")


@pytest.fixture(scope="session")
def empty_course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    return create_course(folder / "course", [write_lesson(folder)])


@pytest.fixture
def course(empty_course, tmp_path):
    return copy_of(empty_course, tmp_path)


@pytest.fixture
def term(course, monkeypatch):
    monkeypatch.setattr(jobs, "judge", guard_judge)
    return Term(course)


@pytest.fixture(scope="session")
def graded_once(empty_course, tmp_path_factory):
    try:
        Sandbox.find()
    except MachineError as error:
        pytest.skip(str(error))
    course = copy_of(empty_course, tmp_path_factory.mktemp("class"))
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLINIC_TIME_LIMIT", "3")
        plant_class(course, server.getsockname()[1])
        return course, grade(course, NAME, Options(on="emulator", jobs=2))


@pytest.fixture
def graded(graded_once, tmp_path):
    return copy_of(graded_once[0], tmp_path)
