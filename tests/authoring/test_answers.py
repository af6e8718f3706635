import pytest

from cuda_clinic.authoring.answers import KnownAnswers, stray_files
from cuda_clinic.authoring.references import reference_faults
from cuda_clinic.authoring.source import Source
from cuda_clinic.exercises import load_lesson
from tests.authoring.support import replace


def known(folder):
    source = Source.read(folder)
    return KnownAnswers(source, source.lesson.exercises[0])


def test_edits_apply_to_the_solution_or_the_starter(lesson):
    found = known(lesson)
    answers = {answer.title: answer for answer in found.answers}
    assert found.mistakes == []
    assert answers["wrong fix `no-guard`"].text == answers["solution"].text.replace("if (i < n) ", "")
    assert answers["second answer `a-spare-block`"].text == answers["starter"].text.replace("// 64", "// 64 + 1")
    assert [answer.reason for answer in found.answers] == [
        None,
        "values",
        "values",
        "out-of-bounds",
        "not-from-kernel",
        None,
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"if (i < n) "',
            '"if (i<n)"',
            "[no-guard]: an edit does not apply: 'if (i<n)' occurs 0 times in the solution",
        ),
        ('"if (i < n) "', '"blocks"', "'blocks' occurs 2 times"),
        ('[["if (i < n) ", ""]]', '["if (i < n) ", ""]', "must be a list of pairs"),
        ('"n // 64", "2"', '"n // 64", "(n + 63) // 64"', "the same program as the solution"),
        ('"out-of-bounds"', '"overrun"', "`overrun` is not a reason to fail"),
        ('"out-of-bounds"', '"unsupported"', "`unsupported` is not a reason to fail"),
        ('starter = "values"', "", "`starter` is missing"),
        ('from = "starter"', 'from = "start"', "`from` must be"),
        ('from = "starter"', 'form = "starter"', "`form` is not a key here"),
        ('why = "Two', '# why = "Two', "it has no `why`"),
        ("program =", "edits = []\nprogram =", "either `edits` or `program`"),
        ("version = 1", "version = 2", "newer than this CUDA Clinic"),
        ("[no-guard]", "[no-guard", "not readable as TOML"),
    ],
)
def test_a_mistake_in_the_wrong_fixes_is_named(lesson, old, new, message):
    replace(lesson / "wrong/scaling-fix.toml", old, new)
    (mistake,) = known(lesson).mistakes
    assert mistake.startswith("wrong/scaling-fix.toml")
    assert message in mistake


def test_too_few_answers_and_a_misnamed_file_are_named(lesson):
    wrong = lesson / "wrong/scaling-fix.toml"
    wrong.write_text(wrong.read_text().partition("[on-the-host]")[0])
    (lesson / "right/scaling-fix.toml").rename(lesson / "right/scaling.toml")
    assert known(lesson).mistakes == [
        "wrong/scaling-fix.toml: too few answers. It has 2, and an exercise needs 3 wrong fixes",
        "right/scaling-fix.toml: it is missing. An exercise needs 1 second right answer",
    ]
    assert list(stray_files(Source.read(lesson))) == [
        "right/scaling.toml has an unknown id. Name it one of: scaling-fix.toml"
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("points=2", "points=2, atol=100", "zeros would satisfy the reference for `result`"),
        ("x * np.float32(factor)", "np.zeros(x.size, int)", "zeros would satisfy"),
        ("x * np.float32(factor)", "np.ones_like(x)", "could be memorised"),
        ("x * np.float32(factor)", "x * fator", "NameError"),
        ("(5, 64, 65, 1, 1025)", "()", "yields no inputs"),
    ],
)
def test_a_reference_that_proves_nothing_is_named(lesson, old, new, message):
    replace(lesson / "exercises.py", old, new)
    loaded = load_lesson(lesson)
    (fault,) = reference_faults(loaded, loaded.exercises[0], seed=0)
    assert message in fault
