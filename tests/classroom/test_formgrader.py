"""The formgrader, in a real browser, on a graded class."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys
import time

import pytest

from tests.classroom.planted import NAME, RIGHT, WRITTEN, Work, auto_scores, environment, grades
from tests.classroom.term import Term

pytestmark = pytest.mark.browser


@contextlib.contextmanager
def formgrader(course, scratch):
    """The address of a Jupyter server that runs in the course, and its token."""
    token = secrets.token_hex()
    command = [sys.executable, "-m", "jupyter_server", "--ip=127.0.0.1", "--port=0", "--allow-root"]
    variables = environment(JUPYTER_RUNTIME_DIR=str(scratch), JUPYTER_TOKEN=token, CLINIC_BACKEND="emulator")
    with subprocess.Popen(command, cwd=course.root, env=variables) as server:
        try:
            while not (pages := list(scratch.glob("jpserver-*-open.html"))):
                assert server.poll() is None
                time.sleep(0.1)
            yield json.loads(pages[0].with_name(f"jpserver-{server.pid}.json").read_text())["url"], token
        finally:
            server.terminate()


@contextlib.contextmanager
def signed_in(course, scratch):
    """A page of Chromium that can reach the course's formgrader and nothing else, and the server's address."""
    from playwright.sync_api import sync_playwright

    with formgrader(course, scratch / "runtime") as (url, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        ).new_page()
        page.set_default_timeout(60_000)
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}login?next=/formgrader/manage_submissions/{NAME}")
        page.fill("#password_input", token)
        page.click("#login_submit")
        yield page, url


def test_a_written_answer_is_read_and_marked_and_the_button_grades(graded, tmp_path):
    from playwright.sync_api import expect

    Work(graded).submit("new")
    with graded.gradebook() as gradebook:
        ids = {row.student.id: row.id for row in gradebook.notebook_submissions(NAME, NAME)}
    with signed_in(graded, tmp_path) as (page, url):
        page.get_by_role("row", name="new").locator(".autograde a").click()
        expect(page.locator("#success-modal")).to_contain_text("No GPU was used", timeout=60_000)
        assert auto_scores(graded, "new") == (2, 3)

        page.goto(f"{url}formgrader/submissions/{ids['nosy']}/")
        expect(page.locator("body")).to_contain_text("out-of-bounds")
        assert page.evaluate("window.planted") is None
        page.screenshot(path=tmp_path / "diagnosis.png", full_page=True)

        page.goto(f"{url}formgrader/submissions/{ids['right']}/", wait_until="networkidle")
        written = page.locator(".nbgrader_cell", has=page.locator(f"#{WRITTEN}"))
        expect(written).to_contain_text("Since 32 > n")
        expect(written).to_contain_text("<script>")
        assert page.evaluate("window.planted") is None
        with page.expect_response(lambda response: response.request.method == "PUT"):
            written.get_by_role("button", name="Full credit").click()
        page.screenshot(path=tmp_path / "written.png", full_page=True)
    assert grades(graded, "right")[WRITTEN] == (None, 1, False)


def test_a_class_goes_through_marking_a_resubmission_and_a_regrade(course, tmp_path):
    from playwright.sync_api import expect

    with open(course.root / "nbgrader_config.py", "a") as config:
        config.write("c.ClinicAutograde.sandbox = False\n")
    term = Term(course)
    term.collect({"al.ipynb": term.notebook({"double": RIGHT["double"]}, "One."), "bo.ipynb": term.notebook({})})
    term.grade()
    with signed_in(course, tmp_path) as (page, url):

        def open_answer():
            with course.gradebook() as gradebook:
                notebook = gradebook.find_submission_notebook(NAME, NAME, "al").id
            page.goto(f"{url}formgrader/submissions/{notebook}/", wait_until="networkidle")
            return page.locator(".nbgrader_cell", has=page.locator(f"#{WRITTEN}"))

        def saved():
            return page.expect_response(lambda response: response.request.method == "PUT")

        written = open_answer()
        with saved():
            written.get_by_role("button", name="Full credit").click()
        with saved():
            written.locator("textarea.comment").fill("Say *why*.")
            written.locator("textarea.comment").blur()
        assert term.scores() == {"al": 3, "bo": 0}

        term.collect({"al.ipynb": term.notebook({"triple": RIGHT["triple"]}, "Two.")})
        assert term.scores() == {"al": None, "bo": 0}
        page.goto(f"{url}formgrader/manage_submissions/{NAME}")
        page.locator("tr", has=page.locator(".student-id", has_text="al")).locator(".autograde a").click()
        expect(page.locator("#success-modal")).to_contain_text("final score: 3 -> held back", timeout=60_000)
        page.screenshot(path=tmp_path / "regraded.png", animations="disabled")
        assert term.scores() == {"al": None, "bo": 0}

        written = open_answer()
        expect(written).to_contain_text("Two.")
        written.screenshot(path=tmp_path / "outdated.png")
        with saved():
            written.get_by_role("button", name="Resolve").click()
        assert term.scores() == {"al": 4, "bo": 0}

        term.feedback()
        page.set_content(str(term.page("al")))
        expect(page.locator("#total")).to_have_text("4 / 6")
        expect(page.locator(".comment")).to_contain_text("earlier version")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")[0]
        page.screenshot(path=tmp_path / "feedback.png", full_page=True)
