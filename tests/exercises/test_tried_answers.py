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
