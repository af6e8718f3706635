"""However a kernel's source is put together, its lines lead back to the editor's."""

import pytest

from cuda_clinic.hosts.python.kernel_lines import editor_lines
from cuda_clinic.hosts.python.script import Script

# In each program, the line of the editor that holds MARK is the one that the source's line with MARK must map to.
PROGRAMS = {
    "raw": 'code = r"""\nint a;\nprintf("\\n");\nMARK;\n"""',
    "escaped newline in a string": 'code = """\nprintf("%d\\\\n", a);\nMARK;\n"""',
    "several lines on one": 'x = 1\ncode = "int a;\\nint b;\\nMARK;"',
    "continuation": 'code = """\\\nint a; \\\nint b;\nMARK;\n"""',
    "macro in a raw string": 'code = r"""\n#define A \\\n  1\nMARK;\n"""',
    "adjacent": 'code = (\n  "sync();\\n"  # a "comment"\n  "int a;\\n"\n  "MARK;\\n"\n  "sync();\\n"\n)',
    "added": 'head = "struct P {};\\n"\n\nbody = """\nint a;\nMARK;\n"""\ncode = head + body',
    "joined": 'code = "\\n".join([\n  "int a;",\n  "MARK;",\n  "int b;",\n])',
    "f-string": 'n = 12345\ncode = f"""\nvoid k() {{\n  int a[{n}];\n  MARK[{n}] = {n * 2};\n}}"""',
    "f-string that inserts lines": 'top = "int a;\\nint b;\\nint c;"\ncode = f"""\n{top}\nvoid k();\nMARK;\n"""',
    "inserted line": 'part = """\nMARK;\n"""\ncode = f"""\nvoid k() {{\n{part}\n}}"""',
    "percent": 'code = """\nint a;\nMARK[i %% %(n)d] = 0;\nint b;""" % {"n": 4}',
    "format": 'code = """\nvoid k() {{\n  {kind} MARK = {value};\n}}""".format(kind="double", value=3)',
    "replace": 'code = """\nint a;\nTYPE MARK = 0;\nint b;""".replace("TYPE", "unsigned long long")',
    "dedent": 'import textwrap\nif True:\n  code = textwrap.dedent("""\n    int a;\n    MARK;\n  """).strip()',
    "one line, replaced": 'x = 1\ncode = "void k(TYPE* x) { MARK; }".replace("TYPE", "float")',
    "not ascii": 'é = "é"; code = """// größe\nMARK;"""',
}


def line_for_mark(text, near=99):
    names = {}
    exec(text, names)
    index = next(index for index, line in enumerate(names["code"].split("\n")) if "MARK" in line)
    return editor_lines(names["code"], Script(text, "cell"), near)[index]


@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_line_is_found(text):
    assert "MARK" in text.split("\n")[line_for_mark(text) - 1]


def test_the_kernel_that_is_used_wins_over_a_similar_one():
    text = 'code = """\nvoid a() {\nMARK;\n}"""\nother = """\nvoid b() {\nMARK;\n}"""'
    assert line_for_mark(text) == 3


def test_of_equal_strings_the_last_before_the_call_wins():
    text = 'code = "MARK;"\n\ncode = "MARK;"\n\ncode = "MARK;"'
    assert line_for_mark(text, near=4) == 3


def test_source_from_elsewhere_falls_back_to_the_call():
    assert editor_lines("int a;\nint b;", Script('code = open("kernel.cu").read()', "cell"), 7) == [7, 7]
