"""Whatever a worker sends stays text, and neither crashes nor bloats a page."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cuda_clinic import display
from cuda_clinic.exercises.verdict import Mismatch
from cuda_clinic.findings import Access, Finding, Layout, Member, Run
from cuda_clinic.trace import Block, Launch, Pointer, Step, Touches, Trace
from tests.display import support
from tests.display.support import page, pictures_in, verdict, words

NASTY = '<u>"\x1b[2J\x07\r\x9b\u202e\x00&$x$`</code><u>`{{7}}'
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def results_saying(text):
    """Runs and verdicts that between them draw every picture, with `text` wherever there is a string."""
    trace, touches = support.stores([0, 5], (4,))
    step = Step("launch", 1, launch=Launch(text, (1, 1, 1), (2, 1, 1), touches=(touches,)))
    step = replace(step, pointers=(Pointer(None, text, 1, 8, fault=text),))
    trace = Trace((replace(trace.blocks[0], name=text, dtype=text),), (step,))
    layout, access = Layout(text, 4, (Member(text, text, 0, 4),)), Access(text, "read", 1)
    plain = Finding("host-pointer", "error", 1, f"{text}\n{text}", (2,), text)
    wrong = Mismatch(text, np.array([text[:200]]), np.array(["x"]), np.array([True]))
    variants = [{}, {"kind": "out-of-bounds"}, {"layouts": (layout, layout)}, {"accesses": (access, access)}]
    for variant in variants:
        shared = {"source": f"{text}\n{text}", "device": text, "stdout": text, "trace": trace, "backend": "gpu"}
        shared["findings"] = (replace(plain, **variant),)
        yield Run(**shared, stderr=text, error=text, error_line=1)
        yield verdict(**shared, exercise=text, message=text, inputs={text: np.array(text)}, mismatch=wrong)


def both_forms(result):
    if isinstance(result, Run):
        return display.run_text(result, pictures=True), display.run_html(result)
    return display.verdict_text(result, pictures=True), display.verdict_html(result)


def assert_harmless(text, html):
    assert not CONTROLS.search(text + html)
    assert len(html) < 300_000
    assert {tag.name for tag in page(html).find_all()} <= {"div", "span", "b", "code", "img", "details", "summary"}
    for svg in pictures_in(html):
        assert "<u>" not in svg
        assert not CONTROLS.search("".join(words(svg)))


def test_markup_and_terminal_escapes_stay_text():
    for result in results_saying(NASTY):
        text, html = both_forms(result)
        assert_harmless(text, html)
        assert '<u>"\\x1b[2J' in text
        assert '<u>"\\x1b[2J' in page(html).get_text()
        assert pictures_in(html)


def test_mathjax_is_told_to_keep_away():
    for result in results_saying("$x$"):
        (root,) = page(both_forms(result)[1]).find_all(recursive=False)
        assert {"tex2jax_ignore", "mathjax_ignore"} <= set(root["class"])
        assert not root.select(".mathjax_process")


@pytest.mark.parametrize("text", ["x" * 200_000, "a line\n" * 5_000], ids=["wide", "tall"])
def test_huge_text_is_cut_short(text):
    for result in results_saying(text):
        assert len(both_forms(result)[1]) < 60_000


def test_long_output_keeps_its_end_and_counts_the_gap():
    html = display.run_html(Run("emulator", stdout="".join(f"row {i}\n" for i in range(1000))))
    assert "row 999" in html
    assert f"{1000 - html.count('row ')} lines left out" in html


def test_noise_does_not_bloat_a_page():
    random = np.random.default_rng(0)
    trace, _ = support.stores(random.integers(0, 64 * 96, 64 * 96), (64, 96))
    expected, actual = random.integers(0, 255, (2, 448, 448, 3), dtype=np.uint8)
    failed = verdict(trace=trace, inputs={"image": actual}, mismatch=support.mismatch(expected, actual, image=True))
    assert_harmless(*both_forms(failed))


def several(strategy, most=3):
    return st.lists(strategy, max_size=most).map(tuple)


IDS = st.integers(0, 3)
NUMBERS = st.integers(-1, 9) | st.sampled_from([-(10**400), 2**31, 2**64, 10**4000])
LINES = st.none() | NUMBERS
TEXTS = st.sampled_from(["", "a[0]", "a[1]", NASTY])
DIM3 = st.tuples(NUMBERS, NUMBERS, NUMBERS)
ODD_ARRAYS = arrays.arrays(
    st.sampled_from(["?", "u1", "i8", "u8", "f2", "f8", "c8", "U2", "S2", "M8[s]", "i4,f4"]).map(np.dtype),
    arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3),
)
COUNTS = arrays.arrays(np.int64, 6)
TOUCHES = st.builds(Touches, IDS, NUMBERS, NUMBERS, COUNTS, COUNTS, COUNTS, COUNTS, COUNTS | ODD_ARRAYS, NUMBERS)
POINTERS = st.builds(Pointer, st.none() | IDS, TEXTS, st.none() | IDS, NUMBERS, NUMBERS, TEXTS)
LAUNCHES = st.builds(Launch, TEXTS, DIM3, DIM3, ran=..., touches=several(TOUCHES, 2))
STEPS = st.builds(
    Step,
    line=LINES,
    block=st.none() | IDS,
    source=st.none() | IDS,
    nbytes=NUMBERS,
    launch=st.none() | LAUNCHES,
    pointers=several(POINTERS),
    failed=...,
)
BLOCKS = st.builds(
    Block, id=IDS, name=TEXTS, address=NUMBERS, nbytes=NUMBERS, line=LINES, dtype=TEXTS, shape=several(NUMBERS)
)
TRACES = st.builds(Trace, several(BLOCKS, 5), several(STEPS), NUMBERS)
LAYOUTS = st.builds(Layout, TEXTS, NUMBERS, several(st.builds(Member, TEXTS, TEXTS, NUMBERS, NUMBERS)))
ACCESSES = st.builds(Access, who=TEXTS, line=LINES, barriers=NUMBERS, barrier_before=LINES)
FINDINGS = st.builds(
    Finding,
    line=LINES,
    message=TEXTS,
    related_lines=several(NUMBERS),
    layouts=several(LAYOUTS),
    accesses=several(ACCESSES),
)
fuzz = settings(
    max_examples=50, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)


@fuzz
@given(TRACES, NUMBERS)
def test_any_trace_can_be_drawn(trace, number):
    maps = [display.thread_map(trace, step, touches, element=number) for step, touches in display.thread_maps(trace)]
    for picture in [*maps, *(display.pointer_map(trace, step) for step in (None, 0, 1, number))]:
        assert_harmless(display.picture_text(picture), display.picture_html(picture))


@fuzz
@given(several(FINDINGS), LINES)
def test_any_findings_can_be_shown(findings, line):
    assert_harmless(*both_forms(Run("emulator", NASTY, error="Error", error_line=line, findings=findings)))


@fuzz
@given(ODD_ARRAYS, ODD_ARRAYS, st.booleans())
@pytest.mark.filterwarnings("error")  # a warning on stderr costs a student the marks of an nbgrader test cell
def test_any_arrays_can_be_compared(expected, other, image):
    for actual in (other, np.resize(other, expected.shape)):
        wrong = Mismatch("result", expected, actual, np.ones(expected.shape, bool), image)
        assert_harmless(*both_forms(verdict(inputs={"x": other}, mismatch=wrong)))


@fuzz
@given(NUMBERS, NUMBERS, NUMBERS)
def test_any_launch_can_be_drawn(grid, block, size):
    picture = display.launch_picture(grid, block, size)
    assert_harmless(display.picture_text(picture), display.picture_html(picture))
