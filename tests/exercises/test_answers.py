import json

import nbformat
import pytest
from nbconvert import PythonExporter

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import Cell, Magic, find_answers, lesson_of, parse_magic, read_notebook
from cuda_clinic.runner import Job
from tests.exercises.support import edited, make_lesson

MINE = edited("n = len(x)", "n = len(x)  # größe")
BODY = MINE.partition("\n")[2]
STARTER = edited("* 3", "* 2")


def notebook(*sources):
    cells = [nbformat.v4.new_markdown_cell("# Title\n\nProse."), *map(nbformat.v4.new_code_cell, sources)]
    return nbformat.v4.new_notebook(cells=cells)


def as_json(*sources):
    return json.dumps(notebook(*sources), ensure_ascii=False, indent=1)


@pytest.fixture
def lesson(tmp_path):
    release = tmp_path / "release" / "90-tiny"
    release.mkdir(parents=True)
    (release / "90-tiny.ipynb").write_text(as_json(STARTER))
    return make_lesson(tmp_path)


def program(answers):
    return Job(answers.sources["triple"]).program.strip()


def exported(*sources):
    return PythonExporter().from_notebook_node(notebook(*sources))[0]


def commented(text):
    return "".join(f"# {line}" for line in text.splitlines(True))


FILES = {
    **{f"{name}.ipynb": as_json(MINE).encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "crlf.ipynb": as_json(MINE.replace("\n", "\r\n")).replace("\n", "\r\n").encode(),
    "renamed.ipynb.txt": as_json(MINE).encode(),
    "format-3.ipynb": json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": [MINE]}]}]}).encode(),
    "jupyterlab.py": exported("%load_ext cuda_clinic", MINE, 'check("triple")').encode(),
    "jupyterlab-blank-above.py": exported(f"\n{MINE}", 'check("triple")').encode(),
    "vscode.py": f'# %% [markdown]\n# Title\n\n# %%\n{MINE}\n# %%\ncheck("triple")\n'.encode("utf-16"),
    "jupytext.py": f'# %% id="a"\n# {MINE}\n# %%\ncheck("triple")\n'.replace("\n", "\r\n").encode(),
    "colab.py": f'"""Title"""\n\n# Commented out IPython magic.\n{commented(MINE)}\ncheck("triple")\n'.encode(),
    "bare.py": BODY.encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_the_answer_survives_how_the_file_was_saved(lesson, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert program(find_answers(read_notebook(tmp_path / name), lesson)) == BODY.strip()


def test_an_export_with_a_comment_above_the_magic(lesson, tmp_path):
    (tmp_path / "a.py").write_text(exported(f"# mine\n{MINE}"))
    assert program(find_answers(read_notebook(tmp_path / "a.py"), lesson)).split() == ["#", "mine", *BODY.split()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (as_json(MINE).encode()[:300], "not valid JSON"),
        (b'{"cells": [\n<<<<<<< HEAD\n', "merge conflict"),
        (b'{"name": 1}', "no list of notebook cells"),
        (b'{"cells": [{"source": 3}]}', "no list of notebook cells"),
        (b"[" * 100_000, "not valid JSON"),
        (b"<!DOCTYPE html><html>", "HTML export"),
        (b"%PDF-1.7", "a PDF"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary data"),
        (b"Sorry, it is late.", "neither a notebook nor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_its_cause(tmp_path, content, cause):
    (tmp_path / "a.ipynb").write_bytes(content)
    with pytest.raises(ClinicError, match=cause):
        read_notebook(tmp_path / "a.ipynb")


def code(source, grade_id=None):
    return Cell("code", source, grade_id)


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ([code(MINE), code(MINE)], None),
        ([code("\n\n" + MINE)], None),
        ([code(MINE, "in-place")], None),
        ([code(MINE + 'check("triple")')], None),
        ([code('hints("in-place")\n' + MINE)], None),
        ([code(MINE + "%%exercise in-place\nx = 1")], None),
        ([code(MINE), code(STARTER.replace("exercise triple", "cuda"))], None),
        ([code(BODY, "triple")], "No code cell has the line"),
        ([code(MINE.replace("exercise triple", "exercise tripel"))], "No code cell has the line"),
        ([Cell("markdown", MINE)], "No code cell has the line"),
        ([code(MINE), code(STARTER)], "Cell 1 was judged"),
        ([code(MINE), code("%%exercise triple\n")], "Cell 1 was judged"),
        ([code(edited("* 3", "* 4")), code(MINE)], "Cell 2 was judged"),
        ([code(STARTER), code(BODY)], "Cell 2 was judged"),
        ([code(MINE), code("def triple(x): return x")], "Cell 1 was judged: it is more plainly marked"),
        ([code(MINE), code(STARTER + "#as it was")], "Cell 1 was judged: it was changed"),
        ([code(MINE), code(STARTER.replace("as np", "as np  # it's old"))], "Cell 1 was judged"),
        ([code(MINE), code(STARTER.replace("* 2;", "* 2;  //the bug"))], "Cell 1 was judged"),
        ([code(STARTER.replace("// 32", "// 31")), code(MINE)], "Cell 2 was judged: it is further down"),
        ([code("%%time\n" + MINE)], None),
        ([code("!pip install cupy\n%load_ext autoreload\n" + BODY)], "No code cell has the line"),
        ([code(MINE[1:], "triple")], "No code cell has the line"),
        ([code(MINE.replace("%%exercise", "%% Exercise"))], "No code cell has the line"),
        ([code(MINE.replace("exercise triple", "exercise in-place"))], "No code cell has the line"),
        ([code(BODY, "in-place")], "No code cell has the line `%%exercise triple`"),
    ],
)
def test_the_answer_survives_what_was_done_to_the_cells(lesson, cells, note):
    answers = find_answers(cells, lesson)
    assert program(answers) == BODY.strip()
    assert [note in text for text in answers.notes if "triple`" in text] == ([True] if note else [])


def test_code_that_only_looks_like_a_comment_or_a_magic_counts(lesson):
    mine = STARTER.replace('extern "C"', '#define SHIFT 1\n!\nextern "C"')
    assert find_answers([code(mine), code(STARTER)], lesson).sources["triple"] == mine


def test_scratch_work_is_no_answer(lesson):
    answers = find_answers([code(MINE.replace("exercise triple", "cuda")), Cell("markdown", BODY)], lesson)
    assert answers.sources == {}
    assert "right notebook" in answers.notes[0]


def test_a_submitted_exercises_file_is_never_run(lesson, tmp_path):
    folder = tmp_path / "submitted" / "s1" / "90-tiny"
    folder.mkdir(parents=True)
    (folder / "exercises.py").write_text("raise RuntimeError")
    assert lesson_of(folder / "a.ipynb", [code(MINE)]).path == lesson.path


def test_the_magic_line():
    assert parse_magic("# note\n\n%%cuda demo --on legacy, gpu --debug  # hm\nx") == Magic(
        "cuda", "demo", ("legacy", "gpu"), True
    )
    assert parse_magic("%%exercise a --on=emulator") == Magic("exercise", "a", ("emulator",))
    assert parse_magic("x = 1\n%%cuda") is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [("%%exercise", "needs the exercise's id"), ("%%cuda --on cpu", "no back end"), ("%%cuda -x", "`-x`")],
)
def test_a_bad_magic_line_is_named(line, cause):
    with pytest.raises(ClinicError, match=cause):
        parse_magic(line)
