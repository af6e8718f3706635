"""The magics, `check` and the widgets, in a real kernel."""

import itertools
import json
import os
import re
import sys
import threading
import time

import nbformat
import psutil
import pytest

from cuda_clinic.exercises import Recording, load_lesson, save_recordings
from cuda_clinic.findings import Run
from cuda_clinic.notebook.work.folder import WorkFolder
from cuda_clinic.notebook.work.install import install
from cuda_clinic.runner import gpus
from tests.notebook.support import PATIENCE, SOLUTION, STARTER, Kernel, make_course

# Finds a control in the newest widget, so that a test can press it as a front end would.
CONTROLS = """
from cuda_clinic.notebook import editor, kernel, screen, study
def parts(widget=None):
    widget = widget or screen._widgets[-1]
    return [widget, *(part for child in getattr(widget, "children", ()) for part in parts(child))]
def control(description):
    return next(part for part in parts() if getattr(part, "description", "").startswith(description))
def shown():
    return "".join(part.value for part in parts() if type(part).__name__ == "HTML")
"""
no_gpu = pytest.mark.skipif(bool(gpus()), reason="this is about machines without a GPU")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("student")
    lesson = make_course(root / "course")
    install(lesson.parent, WorkFolder(root / "work"))
    return root / "work" / lesson.name


@pytest.fixture(scope="module")
def kernel(folder, private_jupyter):
    running = Kernel(folder)
    running.run(CONTROLS)
    yield running
    running.close()


@pytest.fixture(autouse=True)
def progress_file(kernel, folder):
    kernel.run("kernel.answers.clear()")
    path = folder.parent / ".clinic/progress.json"
    path.unlink(missing_ok=True)
    path.with_name("memory.json").unlink(missing_ok=True)
    return path


def test_loading_says_where_cells_run_and_imports_neither_nbgrader_nor_cuda(kernel):
    assert "Cells run on the emulator" in kernel.greeting.text
    assert 'href="../Start.md"' in kernel.greeting.html
    kernel.run(SOLUTION)
    kernel.run('check("twice")')
    loaded = kernel.value("sorted(__import__('sys').modules.keys() & {'nbgrader', 'cupy', 'cuda.bindings'})")
    assert loaded == "[]"


@pytest.mark.parametrize(
    ("program", "symptom"),
    [("import ctypes; ctypes.string_at(8)", "error[crash]"), ("import os; os._exit(7)", "error[crash]")],
)
def test_the_kernel_outlives_a_program_that_dies(kernel, program, symptom):
    result = kernel.run(f"%%cuda\n{program}")
    assert symptom in result.text and not result.error
    assert "[0 2 4]" in kernel.run(SOLUTION).text


def test_the_kernel_outlives_a_time_out(kernel):
    kernel.run("from cuda_clinic.runner import *; usual = kernel.runner; hasty = Runner(Limits(seconds=1))")
    kernel.run("kernel.runner = lambda: hasty")
    result = kernel.run("%%cuda\nwhile True: pass")
    kernel.run("kernel.runner = usual; hasty.close()")
    assert "error[timeout]" in result.text and not result.error
    assert "[0 2 4]" in kernel.run(SOLUTION).text


@pytest.mark.parametrize("cell", ["%%cuda\n{}", "%%exercise twice\nif __name__ != '__main__':\n    {}"])
def test_interrupting_ends_the_worker_and_fails_the_cell(kernel, tmp_path, cell):
    mark = tmp_path / "pid"
    program = f"import os, time; print('so far'); open({str(mark)!r}, 'w').write(str(os.getpid())); time.sleep(600)"

    def interrupt():
        deadline = time.monotonic() + PATIENCE
        while not (mark.exists() and mark.read_text()) and time.monotonic() < deadline:
            time.sleep(0.02)
        kernel.manager.interrupt_kernel()

    interrupter = threading.Thread(target=interrupt)
    interrupter.start()
    result = kernel.run(cell.format(program))
    if "exercise" in cell:
        result = kernel.run('check("twice")')
    interrupter.join()
    assert result.error.ename == "Interrupted" and len(result.error.traceback) == 1
    line = cell.count("\n") + 1
    assert f"so far\n\nStopped at your request\n  line {line} |" in result.text
    assert f"stopped on line {line}." in result.error.evalue
    assert "clinic-waiting" not in result.html
    assert not psutil.pid_exists(int(mark.read_text()))
    assert "[0 2 4]" in kernel.run(SOLUTION).text


def test_progress_is_shown_and_then_replaced_by_the_result(kernel):
    result = kernel.run("%%cuda --on legacy,emulator\nprint('<i>out</i>')")
    assert result.history[0] == "Running on the legacy emulator…"
    assert any("<i>out</i>" in shown and shown.endswith("Running on the emulator…") for shown in result.history)
    assert "Running" not in result.text
    assert result.html.count("&lt;i&gt;out") == 2


@pytest.mark.gpu
def test_a_gpu_result_appears_before_the_diagnosis(kernel):
    result = kernel.run(STARTER.replace("%%exercise twice", "%%cuda --on gpu"))
    assert any("cudaErrorIllegalAddress" in shown and "host-pointer" not in shown for shown in result.history)
    assert "Ran on the GPU" in result.text and "error[host-pointer]" in result.text
    assert "[0 2 4]" in kernel.run(SOLUTION.replace("%%exercise twice", "%%cuda --on gpu")).text


@pytest.mark.parametrize("above", ["", "\n\n", "# my note\n\n"])
def test_lines_count_as_in_the_editor_whatever_stands_above_the_magic(kernel, above):
    result = kernel.run(above + STARTER)
    line = 6 + above.count("\n")
    assert re.search(rf"error\[host-pointer\].*\n  line {line} \|\s+if \(threadIdx", result.text)
    kernel.run(above + SOLUTION)
    assert not kernel.run('check("twice")').error


def test_a_magic_inside_a_string_is_left_alone(kernel):
    assert kernel.run("print(len('''\n%%cuda\n'''))").text.strip() == "8"


def test_a_name_from_another_cell_is_explained(kernel):
    kernel.run("elsewhere = 3")
    assert "`elsewhere` was defined by another cell" in kernel.run("%%cuda\nprint(elsewhere)").text
    assert "another cell" not in kernel.run("%%cuda\nprint(nowhere)").text


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [
        ("%%exercise twise\npass", "Did you mean `twice`?"),
        ("%%exercise\npass", "needs the exercise's id"),
        ("%%cuda --on tpu\npass", "Choose from auto, gpu"),
        ("%%cuda --fast\npass", "does not understand `--fast`"),
        ("import numpy\n%%cuda\npass", "Move it to the top"),
    ],
)
def test_a_bad_magic_line_gets_a_remedy_and_does_not_raise(kernel, cell, remedy):
    result = kernel.run(cell)
    assert remedy in result.text and not result.error


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        ('check("nothing")', "It has: twice"),
        ('predict("guess", "Z")', "Give one of A, B"),
        ('hints("twice", 4)', "from 1 to 3"),
        ("explore(block=2000)", "from 1 to 1,024"),
        ("explore(grid=(3,))", "one whole number"),
    ],
)
def test_a_bad_call_gets_a_remedy_and_no_traceback(kernel, call, remedy):
    (message,) = kernel.run(call).error.traceback
    assert remedy in message


def test_a_missing_exercises_file_is_named_and_scratch_cells_still_run(kernel, folder):
    hidden = (folder / "exercises.py").rename(folder / "hidden")
    try:
        assert "no exercises.py" in kernel.run(SOLUTION).text
        assert "clinic start" in kernel.run('check("twice")').error.evalue
        assert "42" in kernel.run("%%cuda\nprint(6 * 7)").text
    finally:
        hidden.rename(folder / "exercises.py")


@pytest.fixture
def recorded(folder):
    program = "print('sum', 3, hex(id(0)))"
    run = Run("gpu", f"%%cuda demo\n{program}", "Test GPU", "sum 4 0x7f0000001000\n")
    save_recordings(load_lesson(folder), {"demo": Recording.of(run)})
    yield program
    (folder / "recordings.json").unlink()


@no_gpu
@pytest.mark.parametrize("on", ["gpu", "emulator,gpu"])
def test_without_a_gpu_only_an_unedited_cell_gets_the_recording(kernel, recorded, on):
    result = kernel.run(f"%%cuda demo --on {on}\n{recorded}")
    assert "Recording, made earlier on a GPU (Test GPU)\nsum 4" in result.text
    edited = kernel.run(f"%%cuda demo --on {on}\n{recorded}\nprint()")
    assert "There is no GPU here" in edited.text and "sum 4" not in edited.text
    assert ("sum 3" in edited.text) == ("emulator" in on)


def test_a_recording_is_added_only_when_it_differs_by_more_than_addresses(kernel, folder, recorded):
    result = kernel.run(f"%%cuda demo\n{recorded}")
    assert "sum 3" in result.text and "Recording" in result.text and "sum 4" in result.html
    path = folder / "recordings.json"
    path.write_text(path.read_text().replace("sum 4", "sum 3"))
    assert "Recording" not in kernel.run(f"%%cuda demo\n{recorded}").text


def test_a_pass_returns_nothing_explains_and_counts(kernel, folder, progress_file):
    kernel.run(SOLUTION)
    result = kernel.run('check("twice")')
    assert {output.output_type for output in result.outputs} == {"display_data"}
    assert "The bytes were copied first." in result.html and "1 of 1 in this lesson" in result.text
    assert json.loads(progress_file.read_text())["entries"]["twice"]["passed_on"] == "emulator"
    assert "**1 of 1 exercises passed.**" in (folder.parent / "Start.md").read_text()


def test_a_failure_raises_with_the_diagnosis_and_without_the_explanation(kernel):
    kernel.run(STARTER)
    result = kernel.run('check("twice")')
    assert result.error.ename == "AnswerFailed" and len(result.error.traceback) == 1
    assert "error[host-pointer]" in result.text and "copied first" not in result.html
    (last_line,) = result.error.traceback
    assert "has not passed. Line 6: " in last_line and "`" not in last_line


def test_each_check_draws_new_inputs(kernel):
    kernel.run(SOLUTION.replace("*= 2", "*= 3"))
    first, second = (re.search(r"Input:\n.*", kernel.run('check("twice")').text)[0] for _ in range(2))
    assert first != second


@pytest.mark.parametrize(
    ("later", "outcome"),
    [
        ("kernel.answers.clear()", "AnswerMissing"),
        ("%%exercise twice --on tpu\npass", "AnswerMissing"),
        ("x = 1\n%%exercise twice\npass", "AnswerMissing"),
        ("%%exercise twice\n", "AnswerFailed"),
        (
            "%%exercise twice\nimport cupy\ndef twice(x): return cupy.cuda.texture.TextureObject(x, x)",
            "AnswerUnchecked",
        ),
    ],
)
def test_an_earlier_right_answer_never_stands_in_for_the_latest(kernel, later, outcome):
    kernel.run(SOLUTION)
    kernel.run(later)
    assert kernel.run('check("twice")').error.ename == outcome


@pytest.mark.parametrize("backend", ["legacy", "tpu", pytest.param("gpu", marks=no_gpu)])
def test_a_back_end_that_cannot_judge_leaves_the_answer_unchecked(kernel, progress_file, backend):
    kernel.run(SOLUTION)
    kernel.run(f"%env CLINIC_BACKEND={backend}")
    result = kernel.run('check("twice")')
    kernel.run("%env CLINIC_BACKEND=emulator")
    assert result.error.ename == "AnswerUnchecked" and "emulator" in result.error.evalue
    assert not progress_file.exists()


def test_trouble_with_the_progress_file_does_not_fail_a_pass(kernel, progress_file):
    progress_file.write_text('{"version": 99}')
    kernel.run(SOLUTION)
    result = kernel.run('check("twice")')
    assert not result.error and "progress was not saved" in result.text
    assert progress_file.read_text() == '{"version": 99}'


@pytest.mark.parametrize("cell", ['predict("guess")', 'hints("twice")', "explore()", STARTER])
def test_every_widget_has_the_same_still_with_and_without_a_front_end(kernel, cell):
    live, headless = kernel.run(cell), kernel.run(cell, front_end=False)
    assert live.has_widget and not headless.has_widget
    (still,) = headless.outputs
    assert still.data["text/plain"].splitlines()[0] == live.text.splitlines()[0]
    assert still.data["text/html"].count("<img") == live.html.count("<img")
    assert len(live.html) > len(still.data["text/html"]) > 200


@pytest.mark.parametrize(("cell", "secret"), [('predict("guess")', "out of reach"), ('hints("twice")', "Which memory")])
def test_nothing_is_given_away_unasked(kernel, cell, secret):
    result = kernel.run(cell)
    assert secret not in result.text + kernel.value("shown()")
    assert secret in result.html.partition("<details>")[2] and secret not in result.html.partition("<details>")[0]


@pytest.mark.parametrize(("choice", "outcome"), [("A", "You chose A. The answer is B."), ("B", "Yes, B.")])
def test_a_prediction_is_revealed_by_its_button_or_its_letter(kernel, choice, outcome):
    kernel.run(f'predict("guess"); control("{choice}").click()')
    for revealed in (kernel.value("shown()"), kernel.run(f'predict("guess", "{choice.lower()}")').text):
        assert outcome in revealed and "out of reach" in revealed


def test_hints_come_one_at_a_time_and_are_remembered(kernel):
    kernel.run("study.DOUBLE_CLICK_SECONDS, usual = 0, study.DOUBLE_CLICK_SECONDS")
    kernel.run('hints("twice"); control("Show hint 1").click(); control("Show hint 2").click()')
    kernel.run("study.DOUBLE_CLICK_SECONDS = usual")
    kernel.run('hints("twice")')
    shown = kernel.value("shown()")
    assert "&lt;device&gt;" in shown and "Look at the launch" not in shown


def test_the_slider_steps_through_the_run(kernel):
    kernel.run(STARTER)
    assert "double((1,)" in kernel.value("shown().partition('clinic-picture')[2]")
    kernel.run('control("Step").value = 1')
    assert "cp.asarray(x)" in kernel.value("shown().partition('clinic-picture')[2]")


def test_a_starter_can_be_asked_for_as_the_messages_say_with_no_import(kernel):
    assert "%%exercise first-index" in kernel.run('starter("first-index")').text


def test_a_clean_run_offers_a_thread_map_that_names_an_elements_thread(kernel):
    kernel.run(SOLUTION)
    kernel.run('control("Thread map").click(); control("Element").value = 2')
    assert "thread 2 of block 0" in kernel.value("shown()")


def test_the_explorer_follows_its_sliders(kernel):
    assert "232" in kernel.run("explore(size=1000, block=256, grid=3)").text
    kernel.run('control("grid").value = 2')
    assert "488" in kernel.value("shown()")


@pytest.fixture
def save(kernel, folder):
    """Saves the open notebook with this answer, as a Jupyter server would."""
    path = folder / "mine.ipynb"
    saves = itertools.count(1)

    def write(answer):
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(answer)]), path)
        os.utime(path, (0, next(saves)))

    kernel.run(f"%env JPY_SESSION_NAME={path}")
    yield write
    kernel.run("%env JPY_SESSION_NAME=")
    path.unlink()


def test_check_judges_the_later_of_the_last_run_and_the_last_save_and_says_which(kernel, save):
    save(SOLUTION)
    returning = kernel.run('check("twice")')
    assert not returning.error and "as it was last saved" in returning.text
    assert kernel.run('check("twice")', front_end=False).error.ename == "AnswerMissing"
    kernel.run(STARTER)
    ran = kernel.run('check("twice")')
    assert ran.error.ename == "AnswerFailed" and "as it last ran" in ran.text
    assert "x.ctypes.data" in ran.html.partition("</details>")[0]
    kernel.run(SOLUTION)
    save(STARTER)
    assert kernel.run('check("twice")').error.ename == "AnswerFailed"
    save("print('the answer is gone')")
    assert kernel.run('check("twice")').error.ename == "AnswerMissing"


def test_the_editors_text_counts_for_one_cell_and_is_chosen_as_grading_would(kernel):
    def send(*sources):
        request = json.dumps(["set_cells", [{"kind": "code", "source": source} for source in sources]])
        kernel.client.execute_interactive(f"editor.call({request!r})", silent=True, timeout=PATIENCE)

    kernel.run(STARTER)
    send(STARTER, SOLUTION)
    result = kernel.run('check("twice")')
    assert not result.error and "Cell 2 was judged" in result.text and "Judged:" not in result.text
    assert kernel.run('check("twice")').error.ename == "AnswerFailed"
    send("pass")
    assert kernel.run('check("twice")').error.ename == "AnswerMissing"


def test_a_prediction_is_remembered(kernel):
    kernel.run('predict("guess"); control("A").click()')
    again = kernel.run('predict("guess")')
    assert "You chose A" in again.text and not again.has_widget


def test_a_missing_semicolon_is_told_in_short_on_the_editors_lines(kernel):
    result = kernel.run(SOLUTION.replace("    if (threadIdx", "    int i = 0  // first\n\n    if (threadIdx"))
    assert result.text.startswith("Ran on the emulator · 1 error\n\nerror[compile-error]")
    assert "missing at the end of line 6" in result.text and "kernel.cu" not in result.text
    shown, _, folded = result.html.partition("<details")
    assert "kernel.cu" not in shown and "kernel.cu" in folded
    assert [mark["line"] for mark in result.outputs[0].metadata["cuda_clinic"]["marks"]] == [8, 6]


def test_reset_is_refused_in_a_cell(kernel):
    result = kernel.run(f"!{sys.executable} -m cuda_clinic reset first-index")
    assert "Nothing was changed" in result.text
