"""The inputs that decide a verdict are checked whole, and an exercise may add ones that are sampled."""

from dataclasses import replace

import numpy as np

from cuda_clinic.display import verdict_text
from cuda_clinic.exercises import judge
from cuda_clinic.trace import Coverage
from tests.exercises.support import ANSWER, edited, make_lesson

N = 1 << 20
# Thirty-two threads for each element, so that the launch is large and the arrays are not.
WIDE = edited("kernel(((n + 31) // 32,), (32,)", "kernel((n,), (32,)")


def large(rng):
    yield {"x": rng.uniform(1, 9, N).astype(np.float32)}


def verdict_on(runner, folder, source, **declared):
    lesson = make_lesson(folder)
    return judge(runner, lesson, replace(lesson.exercise("triple"), **declared), source, "emulator", seed=7)


def test_a_verdict_says_that_every_block_was_checked(runner, tmp_path):
    verdict = verdict_on(runner, tmp_path, ANSWER)
    assert verdict.summary()["coverage"] == {"blocks": 7, "checked": 7, "unfinished": 0}
    assert "all 7 blocks checked in full" in verdict_text(verdict)


def test_an_ordinary_input_is_never_sampled(runner, tmp_path):
    verdict = verdict_on(runner, tmp_path, WIDE, inputs=large)
    assert (verdict.status, [each.kind for each in verdict.findings]) == ("unchecked", ["unsupported"])


def test_a_right_answer_passes_a_sampled_input(runner, tmp_path):
    verdict = verdict_on(runner, tmp_path, WIDE, sampled_inputs=large)
    assert (verdict.status, verdict.coverage) == ("passed", Coverage(169 + N, 169 + 1024))


def test_a_value_that_is_wrong_only_at_that_size_fails(runner, tmp_path):
    verdict = verdict_on(
        runner, tmp_path, WIDE.replace("x[i] * 3", "x[i] * (i == 777777 ? 2 : 3)"), sampled_inputs=large
    )
    assert (verdict.status, verdict.reasons) == ("failed", ("values",))
    assert verdict.message.startswith("On a large input:")
