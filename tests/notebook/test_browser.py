"""A student's way through the first exercise of lesson 01, in real JupyterLab."""

import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

from tests.notebook.lab_driver import clinic_start, open_lab  # noqa: E402

ANSWER = "%%exercise overwrite-copy"
CHECK = 'check("overwrite-copy")'
FIX = "runtime.memcpy(d_image, image.ctypes.data, image.nbytes, runtime.memcpyHostToDevice)"


def visible(output, selector):
    return output.locator(selector).filter(visible=True)


def reads(output, text):
    expect(output).to_contain_text(text, use_inner_text=True)


def answer_a_prediction(lab):
    output = lab.run('predict("what-is-printed")')
    button = output.get_by_role("button", name="A", exact=True)
    expect(button).to_be_visible()
    assert not re.search("[✓✗]", output.inner_text())
    button.click()
    reads(output, re.compile("✓ Yes, A|✗ You chose A"))


def see_the_pointer_map(lab):
    output = lab.run(ANSWER)
    reads(output, "error[host-pointer]")
    back = output.get_by_title("Previous step")
    expect(back).to_be_visible()
    picture = visible(output, ".clinic-picture img")
    expect(picture).to_have_count(1)
    at_fault = picture.get_attribute("alt")
    assert "d_image" in at_fault and "host" in at_fault
    assert picture.evaluate("async image => { await image.decode(); return image.naturalWidth }") > 0
    back.click()
    expect(picture).not_to_have_attribute("alt", at_fault)


def take_a_hint(lab):
    output = lab.run('hints("overwrite-copy")')
    output.get_by_role("button", name="Show hint 1 of 3").click()
    expect(output.get_by_role("button", name="Show hint 2 of 3")).to_be_visible()
    reads(output, "Hint 1 of 3")
    assert "Hint 2 of 3" not in output.inner_text()


def reopen_without_the_kernel(lab):
    lab.command("docmanager:save")
    lab.page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.shutdown() }")
    lab.page.reload()
    lab.switch_to("01-pointer-overwrite")
    lab.wait_for_notebook("01-pointer-overwrite")


def row_of_lesson_01(start_page):
    return start_page.get_by_role("row").filter(has_text=re.compile(r"^\s*01 "))


@pytest.mark.browser
def test_a_student_mends_the_pointer_overwrite(tmp_path):
    with clinic_start(tmp_path) as address, open_lab(address) as lab:
        lab.wait_for_notebook("00-first-kernel")
        row = row_of_lesson_01(lab.open_start_page())
        reads(row, re.compile(r"0\sof\s\d"))
        row.get_by_role("link").click()
        lab.wait_for_notebook("01-pointer-overwrite")

        reads(lab.run("%load_ext"), "CUDA Clinic is ready")
        answer_a_prediction(lab)
        reads(lab.run("%%cuda forum-program"), "error[host-pointer]")
        see_the_pointer_map(lab)
        reads(lab.run(CHECK), "has not passed")
        take_a_hint(lab)
        lab.retype_line(ANSWER, "d_image = image.ctypes.data", FIX)
        reads(lab.run(ANSWER), "245")
        passed = lab.run(CHECK)
        reads(passed, "overwrite-copy: passed")

        passed.get_by_role("link", name="Start page").click()
        row.get_by_role("cell").last.click()  # waits until the page is in front
        lab.page.get_by_role("menuitem", name="File", exact=True).click()
        lab.page.get_by_role("menuitem", name="Reload Markdown File from Disk").click()
        reads(row, re.compile(r"✓.*1\sof\s\d", re.DOTALL))

        lab.switch_to("01-pointer-overwrite")
        reopen_without_the_kernel(lab)
        saved = lab.cell("%%cuda forum-program").locator(".jp-OutputArea")
        expect(saved).to_contain_text("model not found")  # JupyterLab has given up on the widget...
        assert "model not found" not in saved.inner_text()  # ...and the student sees the still in its place
        expect(visible(saved, ".clinic-picture img")).to_have_count(1)
