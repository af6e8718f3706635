import pytest

from cuda_clinic.authoring.build import Built, build, orphans
from cuda_clinic.authoring.source import Source, grading
from cuda_clinic.authoring.verify import Options, _LessonClaims, verify
from tests.lessons.lean import briefly
from tests.lessons.support import CATALOG, each_lesson


@each_lesson
def test_the_release_is_what_the_source_gives(folder):
    assert build(CATALOG, folder, check=True) == Built(), f"run `clinic build {folder.name}`"


def test_every_release_has_a_source():
    assert orphans(CATALOG) == []


@each_lesson
def test_it_has_the_parts_of_a_lesson(folder):
    source = Source.read(folder)
    declared = source.lesson.declared
    assert sum(len(exercise.criteria) or 1 for exercise in declared.exercises) >= 3
    assert declared.demos
    assert declared.predictions
    assert f"{declared.minutes} minutes" in source.cells[0].source
    assert any(grading(cell).get("grade_id", "").startswith("explain-") for cell in source.cells)


@each_lesson
@pytest.mark.parametrize(
    ("on", "in_full"),
    [
        ("emulator", False),
        pytest.param("emulator", True, marks=pytest.mark.slow),
        pytest.param("gpu", True, marks=pytest.mark.gpu),
    ],
)
def test_it_verifies(folder, on, in_full, monkeypatch):
    if not in_full:
        monkeypatch.setattr(_LessonClaims, "_gets_its_verdict", briefly("second answer"))
    outcomes = verify(CATALOG, folder, Options(on=on, jobs=2))
    mistakes = [f"{outcome.subject}: {text}" for outcome in outcomes for text in outcome.mistakes]
    assert not mistakes, "\n".join(mistakes)
