"""Packing a lesson, and handing it in."""

import json

from typer.testing import CliRunner

from cuda_clinic.cli.app import app
from tests.install.support import LESSON, ROOT


def package(platform, output, *options, lesson=LESSON, course=ROOT):
    words = ["package", lesson, "--for", platform, "--output", output, "--course", course, *options]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return output


def solutions(lesson=LESSON):
    """The text of each exercise's solved cell, by id."""
    cells = json.loads((ROOT / "solutions" / lesson / f"{lesson}.ipynb").read_text())["cells"]
    texts = {cell["metadata"].get("nbgrader", {}).get("grade_id"): "".join(cell["source"]) for cell in cells}
    return {name: text for name, text in texts.items() if text.startswith("%%exercise")}


def answered(notebook, answers):
    """The notebook in the file, with these cells' texts replaced, by grade id."""
    content = json.loads(notebook.read_text())
    for cell in content["cells"]:
        cell["source"] = answers.get(cell["metadata"].get("nbgrader", {}).get("grade_id"), "".join(cell["source"]))
    return content
