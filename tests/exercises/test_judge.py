from dataclasses import replace

import numpy as np
import pytest

from cuda_clinic import codec
from cuda_clinic.display.symptoms import symptoms_of
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.exercises import Verdict, compare, judge
from cuda_clinic.exercises.harness import harness_source
from cuda_clinic.findings import Call
from cuda_clinic.runner import Gpu, Limits, Runner
from tests.exercises.support import ANSWER, LESSON, edited, make_lesson
from tests.runner.support import BACKENDS

LAUNCH = "kernel(((n + 31) // 32,), (32,), (cp.asarray(x), y, np.int32(n)))"
RETURN = "return y.get()"


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    return make_lesson(tmp_path_factory.mktemp("course"))


@pytest.fixture
def hear(runner, lesson):
    def hear(source, on="emulator", exercise="triple", runner=runner, declared=None, **options):
        return judge(
            runner, lesson, replace(lesson.exercise(exercise), **declared or {}), source, on, seed=7, **options
        )

    return hear


RIGHT = {
    "plain": ANSWER,
    "device array": edited(RETURN, "return y"),
    "list": edited(RETURN, "return y.get().tolist()"),
    "main block that fails": ANSWER + "if __name__ == '__main__':\n    raise SystemExit(1)",
    "warning on stderr": edited(RETURN, f"import warnings; warnings.warn('hm'); {RETURN}"),
    "checks itself": edited(RETURN, f"assert np.allclose(y.get(), x * 3); {RETURN}"),
    "starts from a copy": edited("cp.empty(n, cp.float32)", "cp.asarray(x)"),
    "changes its input": edited(RETURN, f"x[:] = 0; {RETURN}"),
}

WRONG = {
    "values": (edited("* 3", "* 3.001f"), "values"),
    "zeros": (edited("x[i] * 3", "0"), "values"),
    "not a number": (edited("x[i] * 3", "x[i] * 0 / 0.f"), "values"),
    "empty": (edited(RETURN, "return y.get()[:0]"), "shape"),
    "broadcastable": (edited(RETURN, "return y.get()[None]"), "shape"),
    "none": (edited(RETURN, "y.get()"), "error"),
    "always equal": (edited(RETURN, "return type('Yes', (), {'__eq__': lambda *_: True})()"), "error"),
    "patched comparison": (
        edited("* 3", "* 2", RETURN, f"np.isclose = np.allclose = lambda *a, **k: True; {RETURN}"),
        "values",
    ),
    "never launched": (edited(LAUNCH, "pass"), "uninitialized-read"),
    "recycled memory": (
        edited("y = cp.empty", "cp.asarray(x * 3); y = cp.empty", LAUNCH, "pass"),
        "uninitialized-read",
    ),
    "no guard": (edited("if (i < n) ", ""), "out-of-bounds"),
    "numpy": (edited(LAUNCH, "return x * 3"), "not-from-kernel"),
    "numpy beside a kernel": (edited(RETURN, "return x * 3"), "not-from-kernel"),
    "cupy's own kernel": (edited(RETURN, "return cp.asarray(x) * 3"), "not-from-kernel"),
    "kernel only copies": (edited("x[i] * 3", "x[i]", "asarray(x)", "asarray(x * 3)"), "not-from-kernel"),
    "numpy for awkward sizes": (edited("n = len(x)", "n = len(x)\n    if n % 32: return x * 3"), "not-from-kernel"),
    "rule": (edited(LAUNCH, f"{LAUNCH}; {LAUNCH}"), "rule:once"),
    "forbidden warning": (edited(RETURN, f"cp.cuda.runtime.malloc(8); {RETURN}"), "leak"),
    "renamed": (edited("def triple", "def thrice"), "no-function"),
    "exits": (edited(RETURN, "import os; os._exit(0)"), "crash"),
    "exits on import": (ANSWER + "raise SystemExit", "error"),
    "does not compile": (edited("* 3;", "* 3"), "compile-error"),
}


@pytest.mark.parametrize("on", BACKENDS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_answers_pass(hear, name, on):
    verdict = hear(RIGHT[name], on)
    assert (verdict.status, verdict.points, verdict.backend, verdict.calls) == ("passed", 2, on, 3), verdict.message


@pytest.mark.parametrize("on", BACKENDS)
@pytest.mark.parametrize("name", WRONG)
def test_wrong_answers_fail_for_their_reason(hear, name, on):
    source, reason = WRONG[name]
    verdict = hear(source, on)
    assert (verdict.status, verdict.points, verdict.reasons[:1]) == ("failed", 0, (reason,)), verdict.message


def test_a_failure_shows_the_input_what_was_expected_and_what_came_back(hear):
    verdict = codec.loads(
        Verdict, codec.dumps(hear(edited("i < n) y[i] = x[i] * 3", "i < n) y[i] = x[i] * (i < 70 ? 3 : 4)")))
    )
    x = verdict.inputs["x"]
    assert verdict.message.startswith("30 of the 100 values in `result` are wrong. `result[70]` is ")
    np.testing.assert_array_equal(verdict.mismatch.expected, x * 3)
    np.testing.assert_array_equal(verdict.mismatch.actual[70:], x[70:] * 4)
    assert np.flatnonzero(verdict.mismatch.wrong).tolist() == list(range(70, 100))


def test_the_seed_decides_the_inputs(runner, lesson):
    first, again, other = (
        judge(runner, lesson, lesson.exercises[0], WRONG["values"][0], "emulator", seed).message for seed in (1, 1, 2)
    )
    assert first == again != other


def test_no_answer_is_missing(hear):
    assert (hear(None).status, hear(None).points) == ("missing", 0)


def test_work_shared_with_the_host_is_unchecked(hear):
    verdict = hear(edited(RETURN, "out = y.get(); out[64:] = x[64:] * 3; return out"))
    assert (verdict.status, verdict.points) == ("unchecked", None)


UNSUPPORTED = "cp.cuda.runtime.createTextureObject(0, 0)"


@pytest.mark.parametrize("line", [UNSUPPORTED, f"\n    try: {UNSUPPORTED}\n    except Exception: return x"])
def test_what_the_emulator_cannot_do_is_unchecked(hear, line):
    verdict = hear(edited(RETURN, f"{line}\n    {RETURN}"))
    assert (verdict.status, verdict.points, verdict.machine_fault) == ("unchecked", None, False)


def test_an_answer_that_has_failed_already_is_not_saved_by_something_unsupported(hear):
    assert hear(edited("* 3", "* 2", RETURN, f"n > 5 and {UNSUPPORTED}; {RETURN}")).reasons == ("values",)


IN_PLACE = ANSWER + "def in_place(p, n):\n    kernel((4,), (32,), (np.uint64(p), np.uint64(p), n))\n    return 1"


@pytest.mark.parametrize("on", BACKENDS)
def test_a_harness_passes_pointers_and_can_reject(hear, on):
    assert hear(IN_PLACE, on, "in-place").status == "passed"
    assert hear(IN_PLACE.replace("return 1", "return 2"), on, "in-place").message == "It must return one."


def test_the_reference_never_reaches_the_worker():
    source = harness_source(LESSON, "by_address")
    assert "OFFSET = 1" in source
    assert "secret_reference" not in source


def test_a_mistake_in_the_lesson_is_never_the_students_zero(runner, tmp_path):
    lesson = make_lesson(tmp_path, LESSON.replace("return x * 3", "return x * three"))
    verdict = judge(runner, lesson, lesson.exercises[0], ANSWER, "emulator", 1)
    assert verdict.status == "unchecked"
    assert "exercises.py (line 15): NameError" in verdict.message


def test_an_unknown_id_is_named(lesson):
    with pytest.raises(ClinicError, match=r"no exercise `tripel`\. Did you mean `triple`"):
        lesson.exercise("tripel")


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_float_matches_a_large_integer_only_if_it_is_that_integer(lesson, dtype):
    rounded = {"r": np.array(2.0**60)}
    assert compare(lesson.exercises[0], {"r": np.array(2**60, dtype)}, rounded) is None
    assert compare(lesson.exercises[0], {"r": np.array(2**60 + 1, dtype)}, rounded).reason == "values"


def test_padding_and_integer_width_are_not_compared(lesson):
    expected = np.array([(1, 2.0)], [("a", "i4"), ("b", "f8")])
    actual = np.frombuffer(bytearray(b"\xff" * 16), np.dtype([("a", "i2"), ("b", "f8")], align=True))
    actual["a"], actual["b"] = 1, 2
    assert compare(lesson.exercises[0], {"r": expected}, {"r": actual}) is None
    actual["a"] = 2
    assert (
        compare(lesson.exercises[0], {"r": expected}, {"r": actual}).message == "`r.a[0]` is 2, where 1 was expected."
    )


class MockGpuRunner(Runner):
    """Plays the GPU with the emulator, and lets a test spoil what it returns."""

    gpu = Gpu(0, "Mock", 90)

    def __init__(self, inner, spoil):
        super().__init__()
        self.inner, self.spoil, self.gpu_jobs = inner, spoil, 0

    def warm(self, on):
        pass

    def execute(self, job, on, reuse=False):
        run = self.inner.execute(job, "emulator")
        if on != "gpu":
            return run
        self.gpu_jobs += 1
        return self.spoil(replace(run, backend="gpu"), reuse)


def failing(error):
    return lambda run, reuse: replace(run, calls=(Call(error=error),))


def lost(run, reuse):
    raise MachineError("The GPU is gone.")


@pytest.mark.parametrize("spoil", [lost, failing("OutOfMemoryError: allocating"), failing("Stopped after 30 seconds")])
def test_trouble_on_the_gpu_is_never_a_zero_unless_a_fault_is_proved(hear, runner, spoil):
    verdict = hear(ANSWER, "gpu", runner=MockGpuRunner(runner, spoil))
    assert (verdict.status, verdict.points, verdict.machine_fault) == ("unchecked", None, True)
    verdict = hear(WRONG["no guard"][0], "gpu", runner=MockGpuRunner(runner, spoil))
    assert (verdict.status, verdict.backend) == ("failed", "emulator")


def test_the_gpu_decides_the_values(hear, runner):
    def halve(run, reuse):
        return replace(run, calls=tuple(Call({"result": call.outputs["result"] / 2}) for call in run.calls))

    assert hear(ANSWER, "gpu", runner=MockGpuRunner(runner, halve)).reasons == ("values",)
    assert hear(edited("* 3", "* 6"), "gpu", runner=MockGpuRunner(runner, halve)).status == "unchecked"


def test_a_reused_context_cannot_cost_an_answer_its_points(hear, runner):
    mock = MockGpuRunner(runner, lambda run, reuse: failing("TypeError")(run, reuse) if reuse else run)
    assert (hear(ANSWER, "gpu", runner=mock, quick=True).status, mock.gpu_jobs) == ("passed", 2)


def test_an_endless_kernel_never_reaches_the_gpu(hear, runner):
    mock = MockGpuRunner(runner, lost)
    verdict = hear(edited("if (i < n)", "while (*(volatile float*)x > 0) {} if (i < n)"), "gpu", runner=mock)
    assert (verdict.reasons[0], verdict.backend, mock.gpu_jobs) == ("timeout", "emulator", 0)


def test_an_unchecked_answer_is_told_about_its_values(hear):
    assert hear(edited(RETURN, f"n > 64 and {UNSUPPORTED}; {RETURN}")).message.startswith(
        "The values were right on 2 of the 3 inputs, and the others could not be tried. The emulator cannot analyse"
    )
    assert hear(edited(RETURN, UNSUPPORTED)).message.startswith("The values could not be checked. The emulator")


def test_an_exercise_can_ask_for_the_dtype(hear):
    wider = edited(RETURN, f"{RETURN}.astype(float)")
    assert hear(wider).status == hear(ANSWER, declared={"exact_dtype": True}).status == "passed"
    verdict = hear(wider, declared={"exact_dtype": True})
    assert (verdict.reasons, verdict.message) == (("dtype",), "`result` has dtype float64, where float32 was expected.")


def test_an_exercise_can_ask_for_any_architecture(hear):
    only_one = edited("x[i] * 3", "x[i] * (__CUDA_ARCH__ == 800 ? 2 : 3)")
    assert hear(only_one).status == hear(ANSWER, declared={"any_architecture": True}).status == "passed"
    verdict = hear(only_one, declared={"any_architecture": True})
    assert (verdict.reasons, verdict.message[:37]) == (("values",), "On a GPU of compute capability 8.0: 5")


def test_floats_that_are_taken_for_integers_are_judged_by_their_values(hear):
    as_bits = edited("const float* x", "const int* x")
    assert hear(as_bits.replace("x[i] * 3", "__int_as_float(x[i]) * 3")).status == "passed"
    verdict = hear(as_bits)
    assert verdict.reasons == ("argument-mismatch", "values")
    assert [(finding.kind, finding.severity) for finding in verdict.findings] == [("argument-mismatch", "error")]


def test_a_fixed_grid_meets_an_input_that_outgrows_it(hear, runner):
    sizes = []

    def large(rng, n):
        sizes.append(n)
        yield {"x": rng.uniform(1, 9, n).astype(np.float32)}

    fixed = edited("(n + 31) // 32", "7", "cp.empty", "cp.zeros")
    striding = fixed.replace("if (i < n)", "for (; i < n; i += 7 * 32)")
    for source in (ANSWER, striding):
        assert hear(source, declared={"large_inputs": large}).status == "passed"
    assert sizes == [65_538, 225, 65_538]
    verdict = hear(fixed, "gpu", runner=MockGpuRunner(runner, lambda run, reuse: run), declared={"large_inputs": large})
    assert verdict.status == "failed"
    assert verdict.message.startswith("With `x` of 225 elements, for a grid that stays at 224 threads: 1 of the 225")
    assert symptoms_of(verdict).message.startswith("With `x` of 225 elements: 1 of the 225 values")
    growing_blocks = edited("(n + 31) // 32,), (32,)", "2,), ((n + 1) // 2,)")
    assert hear(growing_blocks, declared={"large_inputs": large}).reasons[0] == "launch-config"
    assert sizes[-1] == 2049


def test_many_launches_that_finish_are_slow_and_a_host_loop_is_endless(hear):
    with Runner(Limits(seconds=3)) as hurried:
        slow = hear(
            edited(LAUNCH, f"d = cp.asarray(x)\n    for _ in range(10**7): {LAUNCH.replace('cp.asarray(x)', 'd')}"),
            runner=hurried,
        )
        endless = hear(edited(RETURN, "while True: pass"), runner=hurried)
    assert (slow.status, slow.findings[0].kind, slow.findings[0].line) == ("unchecked", "unsupported", 13)
    assert (endless.status, endless.reasons[0]) == ("failed", "timeout")


def test_symptoms_come_from_an_input_that_has_some(hear):
    """The guard leaves out one of 5 elements, and overruns 100 with no harm."""
    verdict = hear(edited("i < n", "i < (n == 5 ? 4 : 128)", "cp.empty", "cp.zeros"))
    assert verdict.reasons == ("out-of-bounds", "values") and verdict.inputs["x"].size == 100
    shown = symptoms_of(verdict)
    assert shown.message.startswith("1 of the 5 values") and shown.inputs["x"].size == shown.mismatch.wrong.size == 5
