"""One notebook that carries its lesson's files and, unless it installs from a URL, CUDA Clinic itself."""

import base64
import json
import lzma
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from cuda_clinic.classroom.links import without_links_to_files
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import LessonFolder
from cuda_clinic.packaging.archive import zipped
from cuda_clinic.packaging.wheel import distribution

# Colab folds a cell with a title and this metadata into one line.
_TITLE = "# @title Run this cell first, whenever Colab gives you a new runtime"


def colab_notebook(lesson: LessonFolder, released: Mapping[str, bytes], install_from: str | None) -> bytes:
    """`released` holds the files that students get, by their paths in the lesson's folder."""
    if re.match(r"[^/]*://[^/]*@", install_from or ""):
        raise ClinicError(
            "The address in --install-from holds a login or a token, which every student could read in the notebook. "
            "Leave the option out, and the notebook carries its own copy."
        )
    notebook = json.loads(released[lesson.notebook.name])
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown" and "nbgrader" not in cell["metadata"]:
            cell["source"] = without_links_to_files("".join(cell["source"]), lesson.name, released.get).splitlines(True)
    files = {f"{lesson.name}/{name}": content for name, content in released.items()}
    source = distribution(install_from, course=files)  # where `starter` and `clinic hint` look
    payload = base64.b64encode(lzma.compress(zipped(source.files | files, zipfile.ZIP_STORED))).decode()
    cpp = b"--cpp" in released[lesson.notebook.name] or any(each.language == "cpp" for each in lesson.exercises)
    script = Path(__file__).with_name("colab_setup.py").read_text(encoding="utf-8")
    code = f"{_TITLE}\n{script}\n\nset_up({lesson.name!r}, {source.target!r}, {cpp}, {payload!r})"
    setup = {
        "cell_type": "code",
        "execution_count": None,
        "metadata": {"cellView": "form", "jupyter": {"source_hidden": True}},
        "outputs": [],
        "source": code.splitlines(True),
    }
    if notebook["nbformat_minor"] >= 5:  # earlier formats forbid cell ids
        setup["id"] = "colab-setup"
    notebook["cells"].insert(0, setup)
    return json.dumps(notebook, indent=1).encode()
