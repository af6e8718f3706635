"""The formgrader, in a real browser, on a graded class."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys
import time

import pytest

from tests.classroom.planted import NAME, WRITTEN, Work, auto_scores, environment, grades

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


def test_a_written_answer_is_read_and_marked_and_the_button_grades(graded, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    Work(graded).submit("new")
    with graded.gradebook() as gradebook:
        ids = {row.student.id: row.id for row in gradebook.notebook_submissions(NAME, NAME)}
    with formgrader(graded, tmp_path / "runtime") as (url, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        ).new_page()
        page.set_default_timeout(60_000)
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())

        page.goto(f"{url}login?next=/formgrader/manage_submissions/{NAME}")
        page.fill("#password_input", token)
        page.click("#login_submit")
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
