import pytest
from typer.testing import CliRunner

from cuda_clinic.cli.author import app
from cuda_clinic.errors import ClinicError
from tests.authoring.support import NAME, replace


@pytest.fixture
def clinic(catalog):
    return lambda *words: CliRunner().invoke(app, [*words, "--course", str(catalog.root)], catch_exceptions=False)


def test_build_touches_only_the_named_lesson_and_check_fails_on_the_other(clinic, catalog, lesson):
    assert clinic("new", "21-other").exit_code == 0
    assert clinic("build", "21").exit_code == 0
    assert [path.name for path in catalog.releases.iterdir()] == ["21-other"]
    result = clinic("build", "--check")
    assert result.exit_code == 1
    assert f"{NAME}: out of date" in result.stdout
    assert "21-other: up to date" in result.stdout


def test_a_broken_lesson_does_not_hold_back_the_next(clinic, catalog, lesson):
    clinic("new", "21-other")
    replace(lesson / "exercises.py", "import numpy", "import numpi")
    result = clinic("build")
    assert result.exit_code == 1
    assert "No module named 'numpi'" in result.stdout
    assert [path.name for path in catalog.releases.iterdir()] == ["21-other"]


@pytest.mark.parametrize("flag", ["--record", "--sanitize"])
def test_what_needs_a_gpu_is_refused_without_one(clinic, lesson, flag):
    with pytest.raises(ClinicError, match=f"{flag} needs a GPU"):
        clinic("verify", "--on", "emulator", flag)
