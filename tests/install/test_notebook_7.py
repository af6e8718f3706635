"""The server that `clinic start` opens also serves Notebook 7's one-document pages."""

import json
import re

import pytest

pytest.importorskip("playwright.sync_api")

from tests.install.support import LESSON
from tests.notebook import test_browser as student
from tests.notebook.lab_driver import clinic_start, open_lab


@pytest.mark.browser
@pytest.mark.slow
def test_a_lessons_widgets_and_pictures_work_in_notebook_7(tmp_path):
    (tmp_path / "JUPYTER_CONFIG_DIR").mkdir()
    settings = {"JupyterNotebookApp": {"expose_app_in_browser": True}}
    (tmp_path / "JUPYTER_CONFIG_DIR/jupyter_server_config.json").write_text(json.dumps(settings))
    with (
        clinic_start(tmp_path) as address,
        open_lab(re.sub(r"/lab[^?]*", f"/notebooks/{LESSON}/{LESSON}.ipynb", address)) as page,
    ):
        page.wait_for_notebook(LESSON)
        assert page.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
        student.reads(page.run("%load_ext"), "CUDA Clinic is ready")
        student.answer_a_prediction(page)
        student.see_the_pointer_map(page)
        student.take_a_hint(page)
        page.page.screenshot(path=tmp_path / "page.png")
