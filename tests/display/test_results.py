"""What a run or a verdict says, in text and in HTML alike."""

from dataclasses import replace

import numpy as np
import pytest

from cuda_clinic import display
from cuda_clinic.exercises.verdict import Mismatch
from cuda_clinic.findings import Finding, Run
from tests.display import support
from tests.display.support import page, pictures_in, verdict

HOST_POINTER = Finding(
    "host-pointer",
    "error",
    2,
    "the kernel read host memory\nThe address points into `image`, on the host.",
    related_lines=(3,),
    who="thread 0 of block 0, and 1,969 others",
)
SOURCE = "first\x0cstill the first\r\n    x = mat[0];\nd_image = image.ctypes.data"
FAULTY = Run("emulator", SOURCE, findings=(HOST_POINTER,), trace=support.overwritten_pointer())


@pytest.fixture(params=["text", "html"])
def shown(request):
    """What a reader sees of a result, in each form."""

    def show(result, **options):
        function = getattr(display, f"{'run' if isinstance(result, Run) else 'verdict'}_{request.param}")
        output = function(result, **options)
        return page(output).get_text() if request.param == "html" else output

    return show


def test_a_finding_quotes_the_line_that_an_editor_shows():
    assert display.finding_text(HOST_POINTER, SOURCE) == (
        "error[host-pointer]: the kernel read host memory\n"
        "  line 2 |     x = mat[0];\n"
        "  thread 0 of block 0, and 1,969 others\n"
        "The address points into `image`, on the host."
    )


def test_a_page_also_quotes_the_related_lines():
    assert "d_image = image.ctypes.data" in page(display.run_html(FAULTY)).get_text()


@pytest.mark.parametrize(
    ("backend", "name"), [("gpu", "the GPU (H100)"), ("emulator", "the emulator"), ("legacy", "the legacy emulator")]
)
def test_every_result_names_its_back_end(shown, backend, name):
    results = [verdict(status, backend=backend, device="H100") for status in ("passed", "failed", "unchecked")]
    for result in [Run(backend, device="H100"), *results]:
        assert name in shown(result)
        assert ("GPU" in shown(result)) == (backend == "gpu")


def test_a_recording_says_so_and_names_its_gpu(shown):
    text = shown(Run("gpu", device="H100"), recorded=True)
    assert "Recording, made earlier on a GPU (H100)" in text
    assert "Ran on" not in text


def test_findings_beside_a_gpu_run_are_credited_to_the_emulator(shown):
    assert "The emulator's diagnosis" in shown(replace(FAULTY, backend="gpu"))


def test_unsupported_is_not_called_the_students_error(shown):
    text = shown(Run("emulator", findings=(Finding("unsupported", "error", None, "textures"),)))
    assert "unsupported: textures" in text
    assert "error" not in text


def test_a_run_shows_its_output_and_the_line_where_it_ended(shown):
    text = shown(Run("emulator", "a = 1\nb = a / 0", stdout="hello", stderr="careful", error="Oops: no", error_line=2))
    assert all(part in text for part in ("hello", "careful", "Oops: no", "line 2", "b = a / 0"))


def test_a_failed_verdict_shows_the_input_and_both_outputs(shown):
    wrong = Mismatch("result", np.array([22, 44]), np.array([77, 88, 99]))
    text = shown(verdict(inputs={"data": np.array([11, 22]), "factor": np.array(2.5)}, mismatch=wrong))
    assert all(part in text for part in ("0 of 2 points", "[11, 22]", "2.5", "[22, 44]", "[77, 88, 99]", "(3,)"))


def test_an_unchecked_verdict_is_not_shown_as_zero(shown):
    text = shown(verdict("unchecked"))
    assert "no automatic score" in text
    assert "0 of" not in text


@pytest.mark.parametrize("status", ["passed", "failed", "missing", "unchecked"])
def test_only_a_pass_gets_the_explanation(shown, status):
    assert ("Copy the bytes" in shown(verdict(status), explanation="Copy the bytes")) == (status == "passed")


def test_errors_are_not_crowded_out_by_warnings(shown):
    warnings = [Finding("leak", "warning", line, "never freed") for line in range(1, 40)]
    text = shown(Run("emulator", findings=(*warnings, HOST_POINTER)))
    assert "the kernel read host memory" in text
    assert "28 more findings" in text


def test_runs_side_by_side_share_one_diagnosis():
    runs = [(Run("legacy", stdout="fine"), False), (FAULTY, False), (replace(FAULTY, backend="gpu"), True)]
    html = display.runs_html(runs)
    columns = [column.get_text() for column in page(html).select(".clinic-run")]
    assert ["legacy" in columns[0], "1 error" in columns[1], "Recording" in columns[2]] == [True] * 3
    assert html.count("the kernel read host memory") == len(pictures_in(html)) == 1


def test_a_clean_result_is_quiet():
    trace = support.particles(3)
    assert pictures_in(display.run_html(Run("emulator", trace=trace))) == []
    assert pictures_in(display.verdict_html(verdict("passed", trace=trace))) == []


def test_pictures_can_be_left_out_or_chosen():
    explorer = display.launch_picture(1, 1, 1)
    assert pictures_in(display.run_html(FAULTY)) == [display.pointer_map(FAULTY.trace).svg]
    assert pictures_in(display.run_html(FAULTY, pictures=False)) == []
    assert pictures_in(display.verdict_html(verdict(), pictures=[explorer])) == [explorer.svg]
    assert "Pointer map" in display.run_text(FAULTY, pictures=True)
    assert "Pointer map" not in display.run_text(FAULTY)


def test_at_most_two_pictures_explain_a_run():
    race = Finding("race", "error", 1, "race", accesses=(support.WRITER, support.READER))
    layout = Finding("layout-mismatch", "error", 1, "sizes", layouts=(support.KERNEL_LAYOUT, support.ARRAY_LAYOUT))
    run = replace(FAULTY, findings=(Finding("leak", "warning", 1, "leak"), race, replace(race, line=2), layout))
    assert [picture.kind for picture in display.run_pictures(run)] == ["race", "layouts"]


@pytest.mark.parametrize(("written", "kinds"), [(6, ["threads", "values"]), (8, ["values"])])
def test_wrong_values_get_a_thread_map_only_when_it_shows_something(written, kinds):
    trace, _ = support.stores(range(written), (8,))
    failed = verdict(trace=trace, mismatch=support.mismatch(np.ones(8), np.zeros(8)))
    assert [picture.kind for picture in display.verdict_pictures(failed)] == kinds


def test_markdown_is_rendered_and_html_in_it_is_not():
    html = display.markdown_html("**Cast** to `vector<int>` <script>x</script> [a](javascript:x)")
    assert [tag.name for tag in page(html).find_all()] == ["p", "strong", "code"]


@pytest.mark.parametrize(("named", "kinds"), [("`out[6]`", ["threads"]), ("`outer`", [])])
def test_unset_values_get_the_thread_map_of_their_own_buffer_only(named, kinds):
    unset = Finding("uninitialized-read", "error", 1, f"never set\nNothing gave a value to {named}.")
    run = Run("emulator", findings=(unset,), trace=support.stores(range(6), (8,))[0])
    assert [picture.kind for picture in display.run_pictures(run)] == kinds


@pytest.mark.parametrize(
    ("shape", "part"), [((500,), "[298:310]"), ((25, 20), "[13:19, 0:8]"), ((5, 5, 20), "[3:4, 0:5, 0:8]")]
)
def test_a_long_output_is_listed_around_its_first_wrong_element(shape, part):
    expected = np.arange(1000, 1500).reshape(shape)
    actual = np.where(expected == 1300, -7, expected)
    failed = verdict(mismatch=support.mismatch(expected, actual), inputs={"x": 2 * expected})
    text = display.verdict_text(failed)
    assert text.count(f"showing {part}") == 3
    assert all(value in text for value in ("2600", "1300", "-7"))


@pytest.mark.parametrize("says", ['expected a ";"', "expected ‘,’ or ‘;’ before ‘return’", "expected ';' before 'x'"])
def test_a_compilers_raw_output_gives_way_to_its_finding(says):
    finding = Finding("compile-error", "error", 3, f"the program does not compile\nThe compiler says: {says}")
    run = Run(
        "emulator", "int main() {\n  int x = 1\n  return x;\n}", stderr=f"a.cu:3:3: error: {says}", findings=(finding,)
    )
    text = display.run_text(run)
    assert "a.cu" not in text and "missing at the end of line 2" in text
    assert "a.cu" in page(display.run_html(run)).find("details").text
    assert "probably" not in display.run_text(replace(run, source=run.source.replace("= 1", "= 1;")))
