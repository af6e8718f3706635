import json
import shutil
import zipfile

import pytest

from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.packaging.autograder import Autograder
from cuda_clinic.runner import Runner
from cuda_clinic.runner.sandbox import OtherUser
from tests.install.debian import Debian
from tests.install.support import LESSON
from tests.packaging import cpp_lesson
from tests.packaging.support import answered, package, solutions

FIRST, SECOND, THIRD, *_ = SOLVED = solutions()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("gradescope") / "autograder.zip"
    return zipfile.ZipFile(package("gradescope", path, "--visibility", "after_due_date"))


@pytest.fixture
def grader(archive, tmp_path):
    archive.extractall(tmp_path / "source")
    return Autograder(tmp_path / "source")


def hand_in(root, answers, lesson=LESSON):
    (root / "submission").mkdir(exist_ok=True)
    content = answered(root / "source/release" / lesson / f"{lesson}.ipynb", answers)
    (root / "submission/homework (1).ipynb").write_text(json.dumps(content))
    return root / "submission"


def scores(results):
    """By exercise; None where a test has no score."""
    return {
        test["name"].removeprefix("NOT GRADED YET: ").split()[0].rstrip(":"): test.get("score")
        for test in results["tests"]
    }


def test_the_zip_has_executable_scripts_at_its_root(archive):
    assert [archive.getinfo(name).external_attr >> 16 & 0o111 for name in ("setup.sh", "run_autograder")] == [0o111] * 2
    assert int(archive.read("seconds.txt")) < 600
    assert set(scores(json.loads(archive.read("ungraded.json"))).values()) == {None}


def test_each_exercise_is_a_test_and_unchecked_work_has_no_score(grader, runner, tmp_path):
    unsupported = SOLVED[THIRD].replace("import cupy as cp", "import cupy as cp\ncp.cuda.texture.TextureObject")
    folder = hand_in(tmp_path, {FIRST: SOLVED[FIRST], THIRD: unsupported, "explain-overwrite": "<b>Mine</b>"})
    start, after_one, *_, results = map(json.loads, grader.results(folder, runner))
    full = grader.lesson.exercise(FIRST).points
    assert set(scores(start).values()) == {None}
    assert (scores(after_one)[FIRST], scores(after_one)[SECOND]) == (full, None)
    assert [scores(results)[name] for name in (FIRST, SECOND, THIRD, "explain-overwrite")] == [full, 0, None, None]
    assert results["score"] == full
    assert results["output"].startswith(f"This score is not final. A person still has to mark: {THIRD}")
    passed, failed, unchecked, *_, written = results["tests"]
    assert (passed["status"], failed["status"], unchecked["tags"]) == ("passed", "failed", ["needs-a-person"])
    assert "error[" in failed["output"]
    assert (written["output"].endswith("<b>Mine</b>"), written["tags"]) == (True, ["written-answer"])
    assert results["test_output_format"] == "text"
    assert {test["visibility"] for test in results["tests"]} == {"after_due_date"}
    assert str(grader.settings.seed) not in json.dumps(results)


def test_a_file_that_cannot_be_read_is_named_and_is_no_zero(grader, runner, tmp_path):
    (tmp_path / "submission").mkdir()
    (tmp_path / "submission/work.pdf").write_bytes(b"%PDF-1.7")
    (results,) = map(json.loads, grader.results(tmp_path / "submission", runner))
    assert set(scores(results).values()) == {None}
    assert "work.pdf is a PDF" in results["output"]


def test_a_file_that_may_hold_other_work_is_left_to_a_person(grader, runner, tmp_path):
    folder = hand_in(tmp_path, {FIRST: SOLVED[FIRST]})
    (folder / "final.pdf").write_bytes(b"%PDF-1.7")
    results = json.loads(next(grader.results(folder, runner)))
    *_, files = results["tests"]
    assert "final.pdf may hold other work" in results["output"]
    assert (files["name"].startswith("NOT GRADED YET: the other files"), files["tags"]) == (True, ["needs-a-person"])


def test_the_containers_lack_of_memory_is_not_the_students_zero(grader):
    greedy = f"{SOLVED[FIRST]}\nimport time\nspare = np.ones(600 << 20, np.uint8)\ntime.sleep(5)"
    with Runner(grader.limits) as runner:
        (test,) = grader.tests(grader.lesson.exercise(FIRST), greedy, runner)
    assert (test.points, "more memory than the autograder has" in test.output) == (None, True)


def test_an_image_in_which_the_solution_fails_is_refused(grader, runner):
    released = grader.handout.path
    shutil.copyfile(released, grader.lesson.notebook)
    with pytest.raises(ClinicError, match="own solution does not pass"):
        grader.try_solution(runner)


def test_another_user_is_refused_unless_it_works_and_sees_no_secret():
    with pytest.raises(MachineError, match="no user"):
        OtherUser.named("no-such-student", hide=[])
    with pytest.raises(MachineError, match=r"can reach /usr|cannot be started"):
        OtherUser.named("nobody", hide=["/usr"])


# Fails with what it was able to do, which the test's output then shows.
CURIOUS = """
import glob, os, cuda_clinic
able = [path for path in ("/autograder/source/settings.json", "/autograder/results") if os.access(path, os.R_OK)]
able += [path for path in ("/autograder/results", "/opt/clinic", cuda_clinic.__file__) if os.access(path, os.W_OK)]
able += glob.glob(f"{cuda_clinic.__path__[0]}/**/*.ipynb", recursive=True)
raise RuntimeError(f"root: {os.getuid() == 0}, able: {able}")
"""


def build_image(tmp_path, archive):
    debian = Debian(tmp_path / "root")
    archive.extractall(debian.root / "autograder/source")
    shutil.copy(debian.root / "autograder/source/run_autograder", debian.root / "autograder")
    (debian.root / "autograder/run_autograder").chmod(0o755)
    assert "earn every point" in debian.run("bash", "/autograder/source/setup.sh")
    assert debian.run("find", "/", "-xdev", "-user", "clinic-student") == ""
    return debian


def autograde(debian):
    debian.run("/autograder/run_autograder", folder="/autograder")
    return json.loads((debian.root / "autograder/results/results.json").read_text())


@pytest.mark.install
@pytest.mark.root
@pytest.mark.sandbox
def test_the_zips_own_scripts_grade_in_a_clean_system(archive, tmp_path):
    debian = build_image(tmp_path, archive)
    root = debian.root / "autograder"
    hand_in(root, {**SOLVED, SECOND: SOLVED[SECOND] + CURIOUS})
    results = autograde(debian)
    marked = {test["name"].split(":")[0]: test for test in results["tests"] if "score" in test}
    assert [name for name in SOLVED if marked[name]["score"] != marked[name]["max_score"]] == [SECOND]
    assert "root: False, able: []" in marked[SECOND]["output"]

    (root / "source/seconds.txt").write_text("0.01")
    assert set(scores(autograde(debian)).values()) == {None}


@pytest.mark.install
@pytest.mark.root
@pytest.mark.sandbox
@pytest.mark.slow
def test_cpp_is_graded_there_within_the_default_memory(tmp_path):
    course = cpp_lesson.make_course(tmp_path / "course")
    path = package("gradescope", tmp_path / "autograder.zip", lesson=cpp_lesson.NAME, course=course)
    debian = build_image(tmp_path, zipfile.ZipFile(path))
    hand_in(debian.root / "autograder", {}, cpp_lesson.NAME)
    (test,) = autograde(debian)["tests"]
    assert (test["score"], "host-pointer" in test["output"]) == (0, True)
