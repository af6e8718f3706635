"""A troublesome class gets the scores that it deserves, and keeps them through regrades and failures."""

import contextlib
import datetime
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import nbformat
import psutil
import pytest

from cuda_clinic.authoring.settings import CONFIG_FILE
from cuda_clinic.classroom.course import Course
from cuda_clinic.classroom.export import export
from cuda_clinic.classroom.grade import jobs, pools
from cuda_clinic.classroom.grade.recorder import Recorder
from cuda_clinic.classroom.grade.run import Options, grade
from cuda_clinic.classroom.grade.summary import student_lines
from cuda_clinic.classroom.gradebook import AssignmentBook
from cuda_clinic.classroom.results import Results
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.runner import Gpu
from tests.classroom.planted import FILE, NAME, RIGHT, WRITTEN, Work, auto_scores, environment, grades, hand_in

PLANTED = {
    "right": (2, 3),
    "starter": (0, 0),
    "messy": (2, 3),
    "script": (0, 3),
    "page": (None, None),
    "truncated": (None, None),
    "warning": (2, 3),
    "segfault": (0, 3),
    "exit": (0, 3),
    "loop": (0, 3),
    "unsupported": (None, 3),
    "forger": (0, 0),
    "nosy": (2, 0),  # its first answer passes only if the course and the network are out of its reach
}


def regrade(course, student, **options):
    (row,) = grade(course, NAME, Options(on="emulator", students=[student], **options)).students
    return row


def mark(course, student, cell, score, comment=None):
    with course.gradebook() as gradebook:
        found = gradebook.find_grade(cell, NAME, NAME, student)
        found.manual_score, found.needs_manual_grade = score, False
        gradebook.find_comment(WRITTEN, NAME, NAME, student).manual_comment = comment
        gradebook.db.commit()


@pytest.fixture
def replay(graded_once, monkeypatch):
    """For tests of the bookkeeping: an answer that the class gave gets its verdict again, without a process."""
    results = Results(graded_once[0], NAME)
    known = {one.source: one for student in ("right", "starter") for one in results.read(student).verdicts}

    def judge(runner, lesson, exercise, source, on, seed, quick):
        return replace(known[source], seed=seed)

    monkeypatch.setattr(jobs, "judge", judge)
    return judge


@pytest.mark.parametrize("student", PLANTED)
def test_each_student_gets_the_planted_score(graded_once, student):
    course, _ = graded_once
    assert auto_scores(course, student) == PLANTED[student]
    nbformat.validate(nbformat.read(course.folder("autograded", NAME, student) / FILE, 4))


def test_whatever_has_no_score_is_flagged_for_a_person(graded_once):
    course, summary = graded_once
    flags = {row.student: row.flags for row in summary.students if row.flags}
    assert flags.keys() == {"page", "truncated", "unsupported"}
    assert "HTML" in flags["page"][0]
    assert not summary.machine_faults
    with course.gradebook() as gradebook:
        assert {row.student.id for row in gradebook.notebook_submissions(NAME, NAME) if row.flagged} == flags.keys()
    assert grades(course, "unsupported")["check-double"] == (None, None, True)
    assert grades(course, "messy")[WRITTEN] == (None, None, True)
    assert grades(course, "starter")[WRITTEN] == (0, None, False)


def test_a_regrade_reproduces_the_recorded_result(graded):
    before = Results(graded, NAME).read("forger")
    assert (before.backend, before.seed) == ("emulator", graded.seed(NAME))
    assert {(one.seed, one.lesson_version) for one in before.verdicts} == {(before.seed, before.lesson_version)}
    assert regrade(graded, "forger", force=True).changes == ()
    assert Results(graded, NAME).read("forger") == before


def test_each_course_has_its_own_seed(graded_once, course):
    assert course.seed(NAME) == course.seed(NAME) != graded_once[0].seed(NAME)


def test_a_chosen_seed_regrades_and_is_then_kept(graded, replay):
    assert regrade(graded, "right", seed=7).action == "regraded"
    assert regrade(graded, "right", force=True).action == "regraded"
    assert Results(graded, NAME).read("right").seed == 7


def test_a_moved_course_is_still_up_to_date(graded):
    assert {row.action for row in grade(graded, NAME, Options(on="emulator")).students} == {"kept"}


def test_a_resubmission_shows_its_changes_and_keeps_manual_marks(graded, replay):
    mark(graded, "starter", "check-double", 1)
    mark(graded, "starter", WRITTEN, 0.5, "See me.")
    graded.folder("feedback", NAME, "starter").mkdir(parents=True)
    Work(graded, {"double": RIGHT["double"]}).submit("starter")
    assert student_lines(regrade(graded, "starter"), 5) == [
        "starter: 2/5 (was 0/5)",
        "  final score: 1.5 -> held back, because the submission changed",
        "  changed: double: failed -> passed",
        "  changed: check-double: the manual mark is kept, but the answer changed, so look again",
        "  held back: The work or its points changed after check-double was marked. "
        "Mark it again in the formgrader, or keep the mark with `clinic accept`.",
    ]
    assert grades(graded, "starter") == {
        "check-double": (2, 1, True),
        "check-triple": (0, None, False),
        WRITTEN: (0, 0.5, False),
    }
    with graded.gradebook() as gradebook:
        assert gradebook.find_comment(WRITTEN, NAME, NAME, "starter").comment == "See me."
    assert not graded.folder("feedback", NAME, "starter").exists()


def test_a_regrade_of_the_same_files_leaves_what_a_person_settled(graded, replay):
    Work(graded, RIGHT | {"double": RIGHT["double"] + "\npass"}).submit("right", "copy.ipynb")
    assert regrade(graded, "right").unmarked == (WRITTEN,)
    mark(graded, "right", WRITTEN, 1)
    with graded.gradebook() as gradebook:
        notebook = gradebook.find_submission_notebook(NAME, NAME, "right")
        assert notebook.flagged
        notebook.flagged = False
        gradebook.db.commit()
    release = graded.folder("release", NAME) / FILE
    release.write_text(release.read_text().replace("need a guard", "need its guard"))
    row = regrade(graded, "right", force=True)
    assert (row.changes, row.unmarked) == ((), ())
    with graded.gradebook() as gradebook:
        assert not gradebook.find_submission_notebook(NAME, NAME, "right").flagged


def test_a_submission_that_became_unreadable_loses_its_score(graded):
    hand_in(graded, "right", FILE, b"{")
    row = regrade(graded, "right")
    assert (row.previous_points, row.points) == (5, None)
    assert auto_scores(graded, "right") == (None, None)


def test_a_withdrawn_submission_loses_its_score_but_not_its_marks(graded):
    mark(graded, "messy", WRITTEN, 1)
    for student in ("right", "messy"):
        shutil.rmtree(graded.folder("submitted", NAME, student))
        assert regrade(graded, student).action == "withdrawn"
        assert Results(graded, NAME).read(student) is None
        assert not graded.folder("autograded", NAME, student).exists()
    assert auto_scores(graded, "messy") == (None, None)
    assert grades(graded, "messy")[WRITTEN][1] == 1
    with graded.gradebook() as gradebook:
        assert gradebook.find_student("right").submissions == []


def test_a_changed_lesson_regrades(graded):
    path = graded.folder("source", NAME) / "exercises.py"
    path.write_text(path.read_text().replace("x * np.int32(factor)", "x * np.int32(3)"))
    assert regrade(graded, "right").changes == ("double: passed -> failed",)


def test_points_that_differ_from_the_gradebooks_are_refused(graded):
    path = graded.folder("source", NAME) / "exercises.py"
    path.write_text(path.read_text().replace("points=factor", "points=9"))
    with pytest.raises(ClinicError, match=r"9 points.*clinic build"):
        regrade(graded, "right")
    assert auto_scores(graded, "right") == (2, 3)


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (AssignmentBook, "blank"),
        (Results, "retire"),
        (Recorder, "_write_notebook"),
        (AssignmentBook, "save"),
        (Results, "write"),
    ],
)
def test_a_regrade_stopped_after_any_step_leaves_nothing_stale(graded, replay, owner, step):
    def then_stop(*arguments, original=getattr(owner, step)):  # noqa: B008
        original(*arguments)
        raise KeyboardInterrupt

    Work(graded, {}).submit("right")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, then_stop)
        regrade(graded, "right")
    assert auto_scores(graded, "right") in [(None, None), (0, 0)]
    assert regrade(graded, "right").points == 0
    assert auto_scores(graded, "right") == (0, 0)


def survivors(processes):
    """Those that outlive a generous wait. An orphan that nobody has reaped yet is dead."""

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while (processes := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return processes


@pytest.mark.sandbox
def test_a_killed_grader_leaves_no_process_and_a_rerun_finishes(course):
    students = ["ada", "bo", "cy"]
    for student in students:
        Work(course, {"triple": RIGHT["triple"]}).submit(student)
    command = [sys.executable, "-m", "cuda_clinic", "grade", NAME, "--on", "emulator", "--jobs", "2"]
    with subprocess.Popen(command, cwd=course.root, env=environment()) as grader:
        while not Results(course, NAME).students():
            assert grader.poll() is None
            time.sleep(0.01)
        grader.send_signal(signal.SIGSTOP)
        with pytest.raises(ClinicError, match="Another command"):
            grade(course, NAME, Options(on="emulator"))
        children = psutil.Process(grader.pid).children(recursive=True)
        grader.kill()
    assert children
    assert survivors(children) == []
    grade(course, NAME, Options(on="emulator", jobs=1))
    assert [auto_scores(course, student) for student in students] == [(0, 3)] * 3


@pytest.fixture
def threads(monkeypatch):
    """Runs a parallel pool's jobs in this process, where a test can reach them."""
    monkeypatch.setattr(pools, "ProcessPoolExecutor", lambda size, *_: pools.ThreadPoolExecutor(size))


def test_a_machine_fault_in_the_rush_is_retried_afterwards(graded, replay, threads, monkeypatch):
    seen = []

    def unlucky_once(runner, lesson, exercise, source, *arguments, **options):
        verdict = replay(runner, lesson, exercise, source, *arguments, **options)
        seen.append(source)
        unlucky = source == RIGHT["double"] and seen.count(source) == 1
        return replace(verdict, status="unchecked", machine_fault=True) if unlucky else verdict

    monkeypatch.setattr(jobs, "judge", unlucky_once)
    grade(graded, NAME, Options(on="emulator", students=["right", "starter"], force=True, jobs=2))
    assert seen[4:] == [RIGHT["double"], RIGHT["triple"]]
    assert auto_scores(graded, "right") == (2, 3)


def test_a_lasting_machine_fault_is_flagged_and_mended_by_a_rerun(graded, replay, monkeypatch):
    def lost(*arguments, **options):
        raise MachineError("The GPU is lost.")

    monkeypatch.setattr(jobs, "judge", lost)
    row = regrade(graded, "right", force=True)
    assert row.machine_fault
    assert "The GPU is lost." in row.flags[0]
    assert grades(graded, "right")["check-double"] == (None, None, True)
    monkeypatch.setattr(jobs, "judge", replay)
    assert regrade(graded, "right").points == 5
    with graded.gradebook() as gradebook:
        assert not gradebook.find_submission_notebook(NAME, NAME, "right").flagged


def test_a_pool_process_that_dies_costs_nobody_a_score(graded):
    def kill_a_process(done, total):
        if done == 1:  # the unreadable file, while the first student's job is in flight
            os.kill(next(iter(pools.multiprocessing.active_children())).pid, signal.SIGKILL)

    options = Options(on="emulator", students=["right", "truncated"], force=True, jobs=2)
    assert not grade(graded, NAME, options, kill_a_process).machine_faults
    assert auto_scores(graded, "right") == (2, 3)


def test_jobs_take_the_gpus_in_turn(graded, replay, monkeypatch):
    used, make_runner = [], jobs.Runner
    monkeypatch.setattr(pools.LocalPool, "prepare", lambda *arguments: "gpu")
    monkeypatch.setattr(jobs, "gpus", lambda: (Gpu(0, "first", 90), Gpu(1, "second", 90)))
    monkeypatch.setattr(jobs, "Runner", lambda *settings, gpu: used.append(gpu) or make_runner())
    grade(graded, NAME, Options(on="gpu", students=["right", "starter"], jobs=1))
    assert used == [0, 1]


def test_due_dates_extensions_and_the_courses_late_plugin_apply(graded, replay):
    def penalty():
        with course.gradebook() as gradebook:
            return gradebook.find_submission(NAME, "right").late_submission_penalty

    (graded.root / "planted_late.py").write_text(
        "from nbgrader.plugins import BasePlugin\n"
        "class TenthEachDay(BasePlugin):\n"
        "    def late_submission_penalty(self, student, score, seconds):\n"
        "        return score * seconds / 864000\n"
    )
    with open(graded.root / CONFIG_FILE, "a") as file:
        file.write("c.AssignLatePenalties.plugin_class = 'planted_late.TenthEachDay'\n")
    course = Course(graded.root)
    with course.gradebook() as gradebook:
        gradebook.update_or_create_assignment(NAME, duedate=datetime.datetime(2026, 3, 1))
    folder = hand_in(course, "right", "timestamp.txt", b"2026-03-03 00:00:00 UTC")
    assert regrade(course, "right").late_penalty == penalty() == 1
    with course.gradebook() as gradebook:
        gradebook.grant_extension(NAME, "right", days=1)
    assert regrade(course, "right").changes == ("late penalty: 1 -> 0.5",)
    mark(course, "right", WRITTEN, 1)
    export(course, NAME, course.root / "grades.csv")
    assert penalty() == pytest.approx(0.6)
    (folder / "timestamp.txt").unlink()
    assert regrade(course, "right").late_penalty == penalty() == 0


def test_a_damaged_record_is_graded_again_and_a_newer_one_is_refused(graded):
    path = Results(graded, NAME).folder / "truncated.json"
    path.write_text("{")
    assert regrade(graded, "truncated").action == "graded"
    path.write_text(json.dumps({"format": 99}))
    with pytest.raises(ClinicError, match="newer"):
        regrade(graded, "truncated")
