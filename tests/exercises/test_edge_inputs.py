"""What a `Draw` covers, and how the judge uses the calls that it makes."""

from dataclasses import replace

import numpy as np
import pytest

from cuda_clinic.authoring.references import reference_faults
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Criterion, Rule, bundled, judge, load_lessons, sum_error
from cuda_clinic.exercises.cases import draw_edge_cases
from cuda_clinic.exercises.edges.draw import edge_inputs
from cuda_clinic.notebook import kernel, reruns
from cuda_clinic.runner import Limits, Runner
from tests.exercises.support import ANSWER, edited, make_lesson
from tests.exercises.test_judge import MockGpuRunner

STORE, ALLOCATE = "y[i] = x[i] * 3;", "    y = cp.empty"


def drawn(inputs, seed=1, written=()):
    return list(edge_inputs(inputs, 72, [seed], written))


def vector(draw):
    return {"x": draw.array(draw.size(), np.float32)}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    tiny = make_lesson(tmp_path_factory.mktemp("course"))
    exercise = replace(tiny.exercise("triple"), edge_inputs=vector)
    return replace(tiny, declared=replace(tiny.declared, exercises=(exercise,)))


@pytest.fixture
def verdict_on(runner, lesson):
    def verdict_on(source, on="emulator", runner=runner, **more):
        return judge(runner, lesson, replace(lesson.exercises[0], **more), source, on, seed=7)

    return verdict_on


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u1", 0, 255),
        ("i4", -(2**31), 2**31 - 1),
        ("i8", 5, 5),
        ("i2", -9, -2),
        ("f4", -120, -0.5),
        ("f2", -65504, 65504),
    ],
)
def test_values_stay_in_their_range_and_reach_its_ends(dtype, low, high):
    arrays = [each["x"] for each in drawn(lambda draw: {"x": draw.array(draw.shape(), dtype, low, high)})]
    assert {(array.dtype, array.flags.c_contiguous) for array in arrays} == {(np.dtype(dtype), True)}
    assert all(low <= array.min() and array.max() <= high for array in arrays)
    assert all(any(array.size > 100 and (array == end).all() for array in arrays) for end in (low, high))


def test_floats_without_limits_have_the_sizes_that_lesson_00_promises():
    sizes = np.abs(np.concatenate([each["x"] for each in drawn(vector)]))
    assert (sizes.min(), sizes[sizes > 0].min(), sizes.max()) == (0, np.float32(1e-12), np.float32(1e12))


def test_sizes_stay_in_their_range_and_only_two_pass_the_usual():
    sizes = [each["n"] for each in drawn(lambda draw: {"n": draw.size(2, high=500, usual=129)})]
    assert {2, 31, 32, 33, 64, 127, 128, 129} <= set(sizes)
    assert (min(sizes), [size for size in sizes if size > 129]) == (2, [500, 500])


def test_shapes_include_rows_columns_squares_and_more_elements_than_16_bits_count():
    shapes = [each["shape"] for each in drawn(lambda draw: {"shape": draw.shape(high=(None, 300))})]
    assert max(width for _, width in shapes) == 300
    assert any(height == 1 < width for height, width in shapes)
    assert any(width == 1 < height for height, width in shapes)
    assert any(1 < height == width < 100 for height, width in shapes)
    assert any(height * width > 2**16 for height, width in shapes)


def test_numbers_include_the_ends_zero_one_and_thresholds():
    numbers = drawn(lambda draw: {"gain": draw.real(-8, 8), "turn": draw.integer(-999, 999, near=(360,))})
    assert {-8, -1, 0, 1, 8} <= {each["gain"] for each in numbers}
    assert {-999, 0, 360, 999} <= {each["turn"] for each in numbers}
    assert {(type(each["gain"]), type(each["turn"])) for each in numbers} == {(float, int)}


def test_a_long_size_meets_the_least_of_another_and_numbers_of_zero_and_one():
    calls = drawn(lambda draw: {"n": draw.size(), "steps": draw.size(0, high=30), "gain": draw.real()})
    long = [each for each in calls if each["n"] > 4000]
    assert 0 in {each["steps"] for each in long}
    assert {0, 1} <= {each["gain"] for each in long}


def test_the_seed_changes_values_and_no_size():
    first, second = drawn(vector, 1), drawn(vector, 2)
    assert [each["x"].size for each in first] == [each["x"].size for each in second]
    assert not np.array_equal(first[0]["x"], second[0]["x"])


def test_an_empty_range_is_the_lessons_mistake(lesson):
    exercise = replace(lesson.exercises[0], edge_inputs=lambda draw: {"x": draw.array(3, "f4", 2, 1)})
    with pytest.raises(ClinicError, match="no value lies between 2 and 1"):
        draw_edge_cases(lesson, exercise, 1)


@pytest.mark.parametrize(
    ("inputs", "told"),
    [
        (lambda draw: {"y": draw.array(3, "f4")}, "`edge_inputs` gives (y), and `inputs` gives (x)"),
        (lambda draw: iter([vector(draw)]), "`edge_inputs` must return one call's arguments as a dict"),
    ],
)
def test_edge_inputs_unlike_the_usual_ones_cost_a_student_nothing(verdict_on, inputs, told):
    verdict = verdict_on(ANSWER, edge_inputs=inputs)
    assert verdict.status == "unchecked"
    assert told in verdict.message


def test_verify_refuses_edge_inputs_that_ignore_the_seed(lesson):
    def unseeded(draw):
        return {"x": np.random.default_rng().random(9, np.float32)}

    assert list(reference_faults(lesson, lesson.exercises[0], 1)) == []
    (fault,) = reference_faults(lesson, replace(lesson.exercises[0], edge_inputs=unseeded), 1)
    assert fault.startswith("one seed gives different edge inputs")


def test_one_threshold_needs_no_tuple():
    assert any((each["x"] == 7).any() for each in drawn(lambda draw: {"x": draw.array(50, "f4", near=7)}))


def test_every_bundled_exercise_has_edge_inputs():
    assert [
        each.id for one in load_lessons(bundled("solutions")) for each in one.exercises if not each.edge_inputs
    ] == []


KEEP = "    key = %s\n    d_x = kept.setdefault(key, cp.asarray(x))\n" + ALLOCATE
WRONG_ON_AN_EDGE = {
    "zero": edited(STORE, "y[i] = x[i] ? x[i] * 3 : 1;"),
    "a marker in its text": edited(STORE, "y[i] = x[i] == -9999.5f ? 0 : x[i] * 3;"),
    "tiny values": edited(STORE, "y[i] = fabsf(x[i]) < 1e-9f ? 0 : x[i] * 3;"),
    "whole blocks of 256": edited("(n + 31) // 32", "(n + 31) // 32 - (n % 256 == 0)", "cp.empty", "cp.zeros"),
    "equal neighbours": edited(STORE, "y[i] = i && x[i] == x[i - 1] ? 0 : x[i] * 3;"),
    "kept by its ends": edited("cp.asarray(x)", "d_x", ALLOCATE, KEEP % "n, x[0], x[-1]") + "kept = {}\n",
    "kept by its values in any order": edited("cp.asarray(x)", "d_x", ALLOCATE, KEEP % "np.sort(x).tobytes()")
    + "kept = {}\n",
}


@pytest.mark.parametrize("name", WRONG_ON_AN_EDGE)
def test_an_answer_that_is_wrong_only_on_an_edge_fails(verdict_on, name):
    assert verdict_on(WRONG_ON_AN_EDGE[name], edge_inputs=None).status == "passed"
    verdict = verdict_on(WRONG_ON_AN_EDGE[name])
    assert (verdict.reasons, verdict.on_edge_input) == (("values",), True)
    assert ("This input alone gives the right result" in verdict.message) == name.startswith("kept")


def test_a_failure_shows_its_smallest_input_with_pictures_and_can_be_stepped(verdict_on, lesson, monkeypatch):
    verdict = verdict_on(WRONG_ON_AN_EDGE["zero"])
    assert verdict.inputs["x"].tolist() == [0]
    assert verdict.trace.launches[0].touches
    monkeypatch.setattr(kernel, "lesson", lambda: lesson)
    assert reruns._failed_call(verdict).invocations[-1].arguments[0].array.tolist() == [0]


def test_freed_addresses_come_back(verdict_on):
    by_address = "    d_x = cp.asarray(x)\n    d_x = kept.setdefault(d_x.data.ptr, d_x.copy())\n" + ALLOCATE
    assert verdict_on(edited("cp.asarray(x)", "d_x", ALLOCATE, by_address) + "kept = {}\n").status == "failed"


def test_the_host_may_skip_a_launch_only_where_nothing_is_computed(verdict_on):
    assert verdict_on(edited(ALLOCATE, "    if not x.any(): return x\n" + ALLOCATE)).status == "passed"
    assert verdict_on(edited(ALLOCATE, "    if n > 2000: return x * 3\n" + ALLOCATE)).reasons == ("not-from-kernel",)


def test_only_the_rules_that_say_so_apply(verdict_on):
    short = Rule("short", "Too many blocks.", lambda trace, inputs: trace.launches[0].grid[0] < 9)
    assert verdict_on(ANSWER, rules=(short,)).status == "passed"
    assert verdict_on(ANSWER, rules=(replace(short, on_edge_inputs=True),)).reasons == ("rule:short",)


def test_rounding_error_takes_the_place_of_atol(verdict_on):
    cancelling = edited(STORE, "y[i] = (x[i] * 3 + 16) - 16;")
    assert verdict_on(cancelling, atol=1e-3).status == "passed"
    assert verdict_on(cancelling, atol=1e-3, rounding_error=lambda x: sum_error([x])).reasons == ("values",)
    assert verdict_on(cancelling, rounding_error=lambda x: sum_error([x, 16 + 0 * x])).status == "passed"


def test_a_criterion_with_its_own_inputs_has_its_own_edges(verdict_on):
    def positive(draw):
        return {"x": draw.array(draw.size(), np.float32, 1, 9)}

    def some(rng):
        yield {"x": rng.uniform(1, 9, 70).astype(np.float32)}

    criteria = (
        Criterion(id="positive", title="Positive", points=1, inputs=some, edge_inputs=positive),
        Criterion(id="any", title="Any", points=1),
    )
    assert verdict_on(WRONG_ON_AN_EDGE["zero"], criteria=criteria).points == 1
    assert verdict_on(WRONG_ON_AN_EDGE["whole blocks of 256"], criteria=criteria).points == 0


def test_a_gpu_gets_them_and_decides_the_values(verdict_on, runner):
    def spoil_the_last(run, reuse):
        *earlier, last = run.calls
        return replace(run, calls=(*earlier, replace(last, outputs={"result": last.outputs["result"] * np.nan})))

    honest = verdict_on(ANSWER, "gpu", MockGpuRunner(runner, lambda run, reuse: run))
    assert (honest.status, honest.backend) == ("passed", "gpu")
    assert honest.calls > 80
    assert verdict_on(ANSWER, "gpu", MockGpuRunner(runner, spoil_the_last)).reasons == ("values",)


def test_a_slow_answer_passes_and_an_endless_one_does_not(verdict_on):
    again = "    while n > 2000: %s\n" + ALLOCATE
    launch = "kernel((1,), (1,), (d, d, np.int32(0)))"
    with Runner(Limits(seconds=3)) as hurried:
        slow = verdict_on(edited(ALLOCATE, again % launch) + "d = cp.zeros(1, 'f')\n", runner=hurried)
        stuck = verdict_on(edited(ALLOCATE, again % "pass"), runner=hurried)
    assert (slow.status, stuck.status) == ("passed", "unchecked")
    assert verdict_on(edited(STORE, STORE + " while (!*(volatile float*)x) {}")).reasons[0] == "timeout"
