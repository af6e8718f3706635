"""Model-written answers to the bundled exercises, each of a kind that is easily misjudged."""

from pathlib import Path

import pytest

from cuda_clinic.exercises import bundled, judge, load_lessons


def answers_in(folder):
    paths = sorted((Path(__file__).parent / folder).glob("*.txt"))
    marks = {path: [pytest.mark.nvcc] * ("--cpp" in path.read_text()) for path in paths}
    return pytest.mark.parametrize("path", [pytest.param(path, id=path.stem, marks=marks[path]) for path in paths])


@pytest.fixture(scope="module")
def verdict_on(runner):
    lessons = {each.id: lesson for lesson in load_lessons(bundled("solutions")) for each in lesson.exercises}

    def verdict_on(path):
        source = path.read_text()
        id = source.split()[1]
        return judge(runner, lessons[id], lessons[id].exercise(id), source, "emulator", seed=7)

    return verdict_on


@answers_in("nearly_right")
def test_an_answer_that_is_wrong_only_on_rare_inputs_fails(verdict_on, path):
    verdict = verdict_on(path)
    assert verdict.status == "failed"
    assert verdict.calls  # it is no mere slip, such as a syntax error


@answers_in("unusually_right")
def test_an_unusual_right_answer_passes(verdict_on, path):
    verdict = verdict_on(path)
    assert verdict.status == "passed", verdict.message


@pytest.mark.parametrize(
    ("name", "right", "wrong", "kind"),
    [
        ("maximum-of-float-bits", "& 0x7fffffff", "/ 2", "argument-mismatch"),
        ("double-in-two-ints", "__double2hiint", "__double2loint", "layout-mismatch"),
    ],
)
def test_a_reinterpreted_type_is_an_error_if_the_values_are_wrong(verdict_on, tmp_path, name, right, wrong, kind):
    path = tmp_path / "answer.txt"
    path.write_text((Path(__file__).parent / "unusually_right" / f"{name}.txt").read_text().replace(right, wrong))
    verdict = verdict_on(path)
    assert (verdict.status, verdict.reasons[0]) == ("failed", kind)
    assert {finding.severity for finding in verdict.findings if finding.kind == kind} == {"error"}
