import json
from dataclasses import replace

import pytest

from cuda_clinic.exercises import Cell, Exercise, find_answers, read_notebook
from cuda_clinic.exercises.answers import essence
from tests.exercises.support import make_lesson

SCALE = """\
#include <cstdio>
#define BLOCK 64  // threads
__global__ void kernel(float* x) { x[threadIdx.x] *= 2; }
void scale(float* x, int n) {
    kernel<<<1, BLOCK>>>(x);
    printf("a // b");
}
"""
SHIFT = 'extern "C" float* shift(float* x) { return x + 1; }\n'


class CppExercise(Exercise):
    language = "cpp"


@pytest.fixture
def lesson(tmp_path):
    tiny = make_lesson(tmp_path)
    python = tiny.exercises[0]
    cpp = [CppExercise(**vars(python) | {"id": f"cpp-{name}", "function": name}) for name in ("scale", "shift")]
    return replace(tiny, declared=replace(tiny.declared, exercises=(python, *cpp)))


FILES = {
    "one function": (SCALE, {"cpp-scale"}),
    "two functions": (SCALE + SHIFT, {"cpp-scale", "cpp-shift"}),
    "declared and called": ("void scale(float* x, int n);\nint main() { scale(0, 1); }", set()),
    "in a comment and a string": ('/* void scale() {} */\nconst char* s = "void shift() {}";', set()),
    "named": ("// %%exercise cpp-shift\nvoid shfit() {}", {"cpp-shift"}),
    "a brace missing": (SCALE.removesuffix("}\n"), {"cpp-scale"}),
    "a semicolon missing": (SCALE.replace("(x);", "(x)"), {"cpp-scale"}),
    "starts with an attribute": ("[[maybe_unused]] static int unused;\n" + SCALE, {"cpp-scale"}),
    "a Python exercise": ("// %%exercise triple\nint\ntriple = 3;", set()),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_answers_the_exercises_that_it_defines_or_names(lesson, tmp_path, name):
    text, answered = FILES[name]
    (tmp_path / "work.cu").write_text(text)
    answers = find_answers(read_notebook(tmp_path / "work.cu"), lesson)
    assert answers.sources == dict.fromkeys(answered, text)
    assert bool(answers.notes) == (not answered)


def test_a_cell_pasted_into_a_file_from_windows_keeps_its_lines(lesson, tmp_path):
    (tmp_path / "Work.CU.txt").write_text(f"%%exercise cpp-scale\n{SCALE}", encoding="utf-16", newline="\r\n")
    answers = find_answers(read_notebook(tmp_path / "Work.CU.txt"), lesson)
    assert answers.sources == {"cpp-scale": f"// %%exercise cpp-scale\n{SCALE}"}


def test_a_cell_that_colab_commented_out_is_read(lesson, tmp_path):
    cell = f"%%exercise cpp-scale\n{SCALE}"
    (tmp_path / "work.py").write_text("".join(f"# {line}\n" for line in cell.splitlines()))
    assert find_answers(read_notebook(tmp_path / "work.py"), lesson).sources == {"cpp-scale": cell}


def test_a_starter_with_new_comments_loses_to_a_changed_answer(lesson, tmp_path):
    starter = f"%%exercise cpp-scale\n{SCALE}"
    (tmp_path / "release.ipynb").write_text(json.dumps({"cells": [{"source": starter}]}))
    fixed = starter.replace("BLOCK 64", "BLOCK 32")
    commented = starter.replace("// threads", "// mine").replace("int n) {", "int n) /* why? */\n{")
    cells = [Cell("code", source) for source in (fixed, commented, "%%exercise cpp-scale\nvoid scale();")]
    assert find_answers(cells, lesson, tmp_path / "release.ipynb").sources == {"cpp-scale": fixed}


@pytest.mark.parametrize(("old", "new"), [("cstdio", "cmath"), ("a // b", "a // c"), ("a // b", "a //  b")])
def test_directives_and_strings_are_not_comments(old, new):
    assert essence(SCALE.replace(old, new), "cpp") != essence(SCALE, "cpp")
