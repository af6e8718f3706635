"""Drives real JupyterLab, started by `clinic start`, in Chromium."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.notebook.support import PATIENCE


@contextmanager
def clinic_start(folder):
    """The address that `clinic start` prints. Its work folder is `folder/work`."""
    log = folder / "lab.log"
    private = {name: str(folder / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    settings = folder / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/docmanager-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "plugin.jupyterlab-settings").write_text('{"autosave": false}')  # a save changes what `check` judges
    command = [sys.executable, "-m", "cuda_clinic", "start", "--no-browser", "--ip", "127.0.0.1", "--port", "0"]
    with log.open("w") as file:
        server = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **private}, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/\S*token=\w+", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address[0]
    finally:
        server.terminate()
        try:
            server.wait(PATIENCE)
        finally:
            server.kill()


@contextmanager
def open_lab(address, width=1280, height=1100, scale=1):
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, timeout=PATIENCE * 1000)
        page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        page.goto(address)
        yield Lab(page)
        browser.close()


class Lab:
    """What a student does with JupyterLab."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.on("dialog", lambda dialog: dialog.accept())  # leaving a page that has unsaved changes

    def open(self, lesson):
        self.command("docmanager:open", path=f"{lesson}/{lesson}.ipynb")
        self.wait_for_notebook(lesson)

    def close_notebook(self):
        """Save the notebook in front, end its kernel and close it."""
        self.page.evaluate(
            """async () => {
                const panel = jupyterapp.shell.currentWidget;
                await panel.context.save();
                await panel.sessionContext.shutdown();
                panel.dispose();
            }"""
        )

    def discard_tabs(self):
        """Close all but the start page, unsaved. Their kernels go on."""
        self.page.evaluate(
            """() => {
                for (const tab of [...jupyterapp.shell.widgets("main")])
                    if (tab.context?.path != "Start.md") tab.dispose();
            }"""
        )

    def reload(self):
        """Without the file that the address names, which JupyterLab would bring to the front at some later time."""
        self.page.goto(self.page.url.partition("/tree/")[0])
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("async () => { await jupyterapp.restored }")

    def text(self):
        """Of the selected cell."""
        return self.page.evaluate("jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.getSource()")

    def set_text(self, text, new):
        """Replace what the first cell that holds `text` says, without running it."""
        cell = self.cell(text)
        self._set_selected(new)
        return cell

    def _set_selected(self, text):
        self.page.evaluate(
            "text => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(text)", text
        )

    def add_cell(self, text):
        """At the top of the notebook, so that it is the first to hold its text."""
        self.page.evaluate(
            """source => {
                jupyterapp.shell.currentWidget.model.sharedModel.insertCell(0, {cell_type: "code", source})
            }""",
            text,
        )
        return self.cell(text)

    def cursor_line(self):
        """The number and the text of the line where typing would go."""
        self.page.wait_for_function("document.activeElement.matches('.cm-content')")
        return self.page.evaluate(
            """() => {
                const editor = jupyterapp.shell.currentWidget.content.activeCell.editor;
                const {line} = editor.getCursorPosition();
                return [line + 1, editor.getLine(line).trim()];
            }"""
        )

    def command(self, name, **arguments):
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments])

    def wait_for_notebook(self, name):
        """Until that notebook is in front and its kernel is idle."""
        self.page.wait_for_function(
            """name => {
                const panel = window.jupyterapp?.shell.currentWidget;
                return panel?.context?.path.includes(name) && panel.sessionContext?.session?.kernel?.status == "idle";
            }""",
            arg=name,
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def cell(self, text):
        """Select the first code cell that holds `text`. JupyterLab draws only the cells that are near the screen."""
        panel, index = self.page.evaluate(
            """async text => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const index = notebook.widgets.findIndex(
                    cell => cell.model.type == "code" && cell.model.sharedModel.getSource().includes(text));
                if (index < 0) throw new Error(`No cell holds ${text}`);
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index, "start");
                return [notebook.parent.id, index];
            }""",
            text,
        )
        return self.page.locator(f'[id="{panel}"] .jp-Cell[data-windowed-list-index="{index}"]')

    def start(self, cell):
        cell.locator(".cm-content").focus()
        self.page.keyboard.press("Control+Enter")

    def run(self, text):
        """Run that cell with Ctrl+Enter, and return its output area once the kernel has finished."""
        cell = self.cell(text)
        prompt = cell.locator(".jp-InputArea-prompt")
        self.page.evaluate("jupyterapp.shell.currentWidget.content.activeCell.model.executionCount = null")
        expect(prompt).to_have_text("[ ]:")
        self.start(cell)
        expect(prompt).to_have_text(re.compile(r"\[\d+\]:"))
        return cell.locator(".jp-OutputArea")

    def retype_line(self, text, old, new):
        """In the cell that holds `text`, type `new` over the line that holds `old`."""
        cell = self.cell(text)
        cell.locator(".cm-line", has_text=old).click()
        self.page.keyboard.press("End")
        self.page.keyboard.press("Shift+Home")
        self.page.keyboard.type(new)
        expect(cell.locator(".cm-line", has_text=new)).to_have_count(1)

    def duplicate(self, text, new):
        """Duplicate the cell that holds `text`, nbgrader's id included, and make the copy say `new`."""
        self.cell(text)
        self.command("notebook:duplicate-below")
        self._set_selected(new)

    def validate(self):
        """Press nbgrader's Validate button, and return its report."""
        self.page.get_by_role("button", name="Validate").filter(visible=True).click()
        dialog = self.page.locator(".jp-Dialog")
        report = dialog.inner_text()
        dialog.get_by_role("button", name="Ok").click()
        return report

    def switch_to(self, tab):
        self.page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text=tab).click()

    def open_start_page(self):
        self.switch_to("Start.md")
        return self.page.locator(".jp-MarkdownViewer")
