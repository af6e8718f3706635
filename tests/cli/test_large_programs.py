"""`clinic run` on large launches and on notebooks."""

import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cuda_clinic.cli.notebook_program import as_program
from cuda_clinic.display import run_text
from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises.cells import Cell
from cuda_clinic.listing import locate
from cuda_clinic.magic import parse_magic
from cuda_clinic.runner import Limits, Runner
from cuda_clinic.trace import Coverage
from tests.cli.test_programs import clinic

PICTURE = """import cupy as cp
paint = cp.RawKernel(r'''
extern "C" __global__ void paint(unsigned char* picture) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    picture[i == 12345678 ? -1 : i] = 1;
}''', "paint")
picture = cp.zeros(BLOCKS * 1024, cp.uint8)
paint((BLOCKS,), (1024,), (picture,))
print(int(cp.count_nonzero(picture)))
"""


def test_one_bad_index_among_twenty_million(runner):
    run = runner.run(PICTURE.replace("BLOCKS", "20000"), "emulator")
    assert [(each.kind, each.line, each.who) for each in run.findings] == [
        ("out-of-bounds", 5, "thread 334 of block 12056")
    ]
    assert (run.stdout, run.trace.coverage) == (f"{20000 * 1024 - 1}\n", Coverage(20000, 33))
    assert "1 error, 33 of 20,000 blocks checked in full" in run_text(run)
    assert "`--blocks all`" in run_text(run)


def test_a_launch_within_the_limits_is_checked_whole_unless_a_sample_is_asked_for(runner):
    source = PICTURE.replace("BLOCKS", "100")
    assert "all 100 blocks checked in full" in run_text(runner.run(source, "emulator"))
    assert runner.run(source, "emulator", blocks="sample").trace.coverage == Coverage(100, 32)


@pytest.mark.parametrize("blocks", ["auto", "sample"])
def test_a_launch_that_is_stopped_claims_nothing_of_its_other_blocks(runner, blocks):
    source = PICTURE.replace("BLOCKS", "100").replace("i == 12345678 ? -1", "i == 5 ? -(1LL << 40)")
    text = run_text(runner.run(source, "emulator", blocks=blocks))
    assert " of 100 blocks checked in full" in text
    assert "A launch was stopped before its end" in text
    assert "checked every address" not in text


def test_checking_all_of_a_huge_launch_is_refused_early_with_an_estimate():
    source = (
        PICTURE.replace("BLOCKS * 1024", "1")
        .replace("BLOCKS", "2_000_000")
        .replace("picture[i", "if (i < 0) picture[i")
    )
    with Runner(Limits(seconds=4)) as hurried:
        (finding,) = hurried.run(source, "emulator", blocks="all").findings
    assert finding.kind == "unsupported"
    assert "Its 2,048,000,000 threads would take about" in finding.message


def test_a_program_may_have_more_memory_than_an_answer():
    source = "import cupy, time\nx = b'1' * (400 << 20)\ntime.sleep(.3)\nprint(cupy.cuda.runtime.memGetInfo()[1] >> 20)"
    with Runner(Limits(memory=300 << 20, program_memory=10 << 30)) as runner:
        run = runner.run(source, "emulator")
    assert (run.stdout, run.error) == ("4096\n", None)


def test_a_cell_takes_the_same_options():
    magic = parse_magic("%%cuda demo --blocks=all --timeout 90\n")
    assert (magic.id, magic.blocks, magic.timeout) == ("demo", "all", 90)
    for line, cause in (("--blocks some", "auto, all, sample"), ("--timeout 0", "positive"), ("--timeout", "positive")):
        with pytest.raises(ClinicError, match=cause):
            parse_magic(f"%%cuda {line}\n")


def test_a_notebook_runs_as_one_program_with_findings_by_cell_and_line(tmp_path):
    kernel = 'k = cp.RawKernel(r"""\nextern "C" __global__ void k(int* x) {\n  x[threadIdx.x\n  % 99] = 1;\n}""", "k")'
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell("!nvidia-smi\n%matplotlib inline\nimport cupy as cp\nint(open('beside.txt').read())"),
        new_code_cell(kernel),
        new_code_cell("x = cp.zeros(8, cp.int32)\n%timeit -n 10 k((1,), (9,), (x,))\ndisplay(int(x.sum()))"),
        new_code_cell("\n\nx.nothing"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "a.ipynb")
    (tmp_path / "beside.txt").write_text("5")
    result = clinic("run", tmp_path / "a.ipynb", "--on", "emulator", "--json")
    printed = json.loads(result.stdout)
    assert (result.returncode, printed["stdout"]) == (1, "5\n8\n")
    assert printed["coverage"] == {"blocks": 1, "checked": 1, "unfinished": 0}
    assert [(each["kind"], each["file"], each["line"]) for each in printed["findings"]] == [
        ("out-of-bounds", "cell 3", 4)
    ]
    assert "line 1 of cell 4" in printed["findings"][0]["message"]
    assert (printed["error_file"], printed["error_line"]) == ("cell 5", 3)
    assert printed["notes"][0] == "These were skipped: shell commands, `%matplotlib` in cell 2."


@pytest.mark.parametrize(
    ("cell", "result"),
    [
        ("%time result = 3", 3),
        ("result = %time 1 + 2", 3),
        ("result = []\nfor i in range(2):\n    %timeit -r3 -n 1 -q result.append(i)\n    !echo it's $i", [0, 1]),
        ("timed = %timeit -o sum(range(9))  # how long\nresult = timed.average < 9", True),
        ("%%timeit -n 5 a = 2\nresult = a\n%who", 2),
        ("\n%%time\nresult = 4", 4),
        ("result = !ls", []),
        ("#@title Set up\n%%capture\npip install cupy\nresult = 6", 6),
        ("  a = 1\n  result = a", 1),
        ("!pip install \\\n  numpy\nresult = 1\nlen?", 1),
        ("result = '''\n%d\n!x'''\n%who", "\n%d\n!x"),
        ("result = (7\n%4)", 3),
        ("from __future__ import annotations\nresult: Unknown = 5", 5),
        ("%%bash\nexit 1", None),
    ],
)
def test_magics_do_not_stop_a_notebook_and_every_line_keeps_its_place(cell, result):
    program, names = as_program([Cell("code", "result = None"), Cell("code", cell)], "a.ipynb"), {}
    exec(program.source, names)
    assert names["result"] == result
    assert program.source.count("\n") == program.shown.count("\n")


@pytest.mark.parametrize(
    ("cell", "printed"),
    [
        ("a = 'é'; (a,\n 2)  # both", "('é', 2)\n"),
        ("1 + 1;", ""),
        ("%timeit 1 + 1", ""),
        ("!ls", ""),
        ("# nothing", ""),
        ("%env CLINIC_TEST_SETTING=a b\nimport os\nos.environ.pop('CLINIC_TEST_SETTING')", "'a b'\n"),
    ],
)
def test_a_cell_shows_its_last_value_as_in_jupyter(cell, printed, capsys):
    exec(as_program([Cell("code", cell)], "a.ipynb").source, {})
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    ("cell", "places"),
    [
        ("!ls\n!nvcc -O2 a.cu -o a && ./a", [("cell 2", 2)]),
        ("%%bash\n\nnvcc a.cu", [("cell 2", 3)]),
        ("%%cuda\nint main() {}", [("cell 2", 1)]),
        ("!nvcc --version", []),
    ],
)
def test_cuda_code_that_a_notebook_skips_is_not_called_fine(cell, places):
    program = as_program([Cell("code", "pass"), Cell("code", cell)], "a.ipynb")
    assert [locate(program.shown, each.line) for each in program.unchecked] == places


def test_a_cell_that_writes_a_file_does_so(tmp_path):
    exec(as_program([Cell("code", f"%%writefile {tmp_path / 'k.cu'}\nint a;\nint b;")], "a.ipynb").source, {})
    assert (tmp_path / "k.cu").read_text() == "int a;\nint b;\n"


@pytest.mark.parametrize(("cell", "cause"), [("%%exercise first\npass", "Use `clinic check`"), (" ", "no code")])
def test_a_lesson_and_an_empty_notebook_are_refused(cell, cause):
    with pytest.raises(ClinicError, match=cause):
        as_program([Cell("code", cell)], "a.ipynb")


@pytest.mark.nvcc
def test_a_cpp_program_is_sampled_too(runner):
    source = """%%cuda --cpp
#include <cstdio>
__global__ void count(unsigned* total) { if (threadIdx.x % 128 == 0) atomicAdd(total, 1); }
int main() {
    unsigned *total, found;
    cudaMalloc(&total, 4);
    cudaMemset(total, 0, 4);
    count<<<20000, 1024>>>(total);
    cudaMemcpy(&found, total, 4, cudaMemcpyDeviceToHost);
    printf("%u\\n", found);
    return cudaFree(total);
}"""
    run = runner.run(source, "emulator")
    assert (run.stdout, run.findings, run.trace.coverage) == ("160000\n", (), Coverage(20000, 32))
