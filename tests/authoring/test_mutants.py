import json
from dataclasses import replace as changed
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from cuda_clinic.authoring.build import draft
from cuda_clinic.authoring.mutants.equivalents import stale_records
from cuda_clinic.authoring.mutants.generate import Change, mutants_of
from cuda_clinic.authoring.source import Source
from cuda_clinic.cli.author import app
from cuda_clinic.errors import ClinicError
from tests.authoring.support import NAME, replace

PYTHON, CPP = (SimpleNamespace(id="x", language=language) for language in ("python", "cpp"))
GUARD = "if (i < n) y[i] = x[i] * factor;"


def changes(exercise, program):
    return [(mutant.kind, mutant.change.becomes) for mutant in mutants_of(exercise, program)]


def record(line, becomes, why="It is right too."):
    return f'[[equivalent]]\nexercise = "scaling-fix"\nline = "{line}"\nbecomes = ["{becomes}"]\nwhy = "{why}"\n'


@pytest.fixture
def verify(catalog):
    def run(*words):
        arguments = ["verify", *words, "--jobs", "2", "--course", str(catalog.root)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("b = i <= n; // i < 2", ["b = i < n; // i < 2"]),
        ("b = p && q;", ["b = p;", "b = q;"]),
        ("if (p) return;", ["if (false) return;"]),
        ("if (p) go();", ["if (true) go();"]),
        ("b = p ? u : v;", ["b = true ? u : v;", "b = false ? u : v;"]),
        ("b = u-0;", ["b = u-(-1);", "b = u-1;"]),
        ("b = 0x10u;", ["b = 15u;", "b = 17u;"]),
        ("b = 2.f * 0.0;", ["b = 2.020f * 0.0;", "b = 2.f * 1.000;"]),
        ("__shared__ int tile[64];", ["__shared__ int tile[63];"]),
        ("b = min(u, v);", ["b = (u);", "b = (v);"]),
        ("b = (long)u * *(int*)p;", ["b = u * *(int*)p;"]),
        ("__syncthreads();", ["(void)0;"]),
        ("block.sync();", ["(void)0;"]),
        ("atomicAdd(&sum[i], v);", ["(*(&sum[i]) += v);"]),
    ],
)
def test_changes_inside_a_kernel(statement, expected):
    program = f'%%exercise x\n# é\nk = RawKernel(r"""__global__ void k() {{ // ×\n    {statement}\n}}""", "k")'
    mutants = mutants_of(PYTHON, program)
    assert [mutant.text for mutant in mutants] == [program.replace(statement, text) for text in expected]
    assert [mutant.change for mutant in mutants] == [Change("x", statement, text) for text in expected]


def test_changes_to_a_python_launch_leave_the_rest_of_the_host_alone():
    program = """
def f(n):
    blocks = (n + 7) // 8
    grid = (blocks, 3)
    if n < 5: print(1, 2, 3)
    k(grid, (8,), (), shared_mem=n)
    stream.synchronize()
if __name__ == "__main__":
    k((n,), (8,), ())
"""
    assert changes(PYTHON, program) == [
        ("fixed grid", "blocks = 1"),
        ("fixed grid", "blocks = 100"),
        ("shorter grid", "blocks = ((n + 7 - 1)) // 8"),
        ("smaller block", "k(grid, (7,), (), shared_mem=n)"),
        ("less shared memory", "k(grid, (8,), (), shared_mem=(n - 1))"),
        ("wait dropped", "None"),
    ]


def test_changes_to_a_solution_that_is_all_cpp():
    program = """%%exercise x
#include <cstdio>
template <class T> __global__ void k(T* x, int n) {
    x[threadIdx.x] = threadIdx.x < n;
}
void f(float* x, int n, int rows) {
    if (n < 5) return;
    dim3 grid((n + 7) / 8, 3);
    k<float><<<grid, dim3(8, 1), n>>>(x, n);
    k<<<rows, 1>>>(x, n);
    CHECK(cudaDeviceSynchronize());
}"""
    assert changes(CPP, program) == [
        ("comparison", "x[threadIdx.x] = threadIdx.x <= n;"),
        ("fixed grid", "dim3 grid(1, 3);"),
        ("fixed grid", "dim3 grid(100, 3);"),
        ("shorter grid", "dim3 grid(((n + 7) - 1) / 8, 3);"),
        ("smaller block", "k<float><<<grid, dim3(7, 1), n>>>(x, n);"),
        ("less shared memory", "k<float><<<grid, dim3(8, 1), (n - 1)>>>(x, n);"),
        ("fixed grid", "k<<<1, 1>>>(x, n);"),
        ("fixed grid", "k<<<100, 1>>>(x, n);"),
        ("wait dropped", "CHECK(cudaSuccess);"),
    ]


def test_lines_that_read_the_same_are_told_apart():
    first, second = mutants_of(CPP, "__global__ void k() {\n__syncthreads();\n  __syncthreads();\n}")
    assert second.change == changed(first.change, occurrence=2)


def test_the_scaffold_kills_every_mutant_and_gentler_inputs_do_not(verify, lesson, tmp_path):
    assert "6 mutants, 6 killed, 0 equivalent, 0 left" in verify("--mutants").stdout

    replace(lesson / "exercises.py", "(5, 64, 65, 1, 1025)", "(64, 128)")
    replace(lesson / "exercises.py", "edge_inputs=", "# edge_inputs=")
    replace(lesson / "exercises.py", "vectors(rng, [n])", "vectors(rng, [n + -n % 64])")
    records = [record(GUARD, GUARD.replace("i < n", "true")), record("blocks = (n + 63) // 64", "blocks = 1")]
    (lesson / "mutants.toml").write_text("\n".join(["version = 1", *records]))
    result = verify("--mutants", "--json")
    (report,) = json.loads(result.stdout)["lessons"]
    assert result.exit_code == 1
    assert report["mutants"] == {"killed": 3, "equivalent": 1, "left": 2, "invalid": 0}
    assert [each["becomes"] for each in report["survivors"]] == [
        GUARD.replace("<", "<="),
        "blocks = ((n + 63 - 1)) // 64",
    ]
    (stale,) = [mistake for mistake in report["mistakes"] if "stale" in mistake["message"]]
    assert "becomes `blocks = 1`" in stale["subject"]

    (earlier := tmp_path / "earlier.json").write_text(result.stdout)
    replace(lesson / "exercises.py", "(64, 128)", "(64, 129)")
    again = verify("--survivors", str(earlier))
    assert again.exit_code == 0
    assert "2 mutants, 2 killed, 0 equivalent, 0 left" in again.stdout


def test_a_failing_solution_kills_no_mutants(verify, lesson):
    replace(lesson / "exercises.py", "x * np.float32(factor)", "x + np.float32(factor)")
    result = verify("--mutants", "--exercise", "scaling-fix")
    assert result.exit_code == 1
    assert "0 mutants" in result.stdout
    assert "it does not pass, so its mutants were not tried" in result.stdout


def test_records_stay_with_the_author_and_must_name_a_mutant(catalog, lesson):
    records = [record(GUARD.replace(" ", "  "), GUARD.replace("<", "<=")), record("int gone = 1;", "int gone = 2;")]
    (lesson / "mutants.toml").write_text("\n".join(["version = 1", *records]))
    assert set(draft(catalog, lesson).files) == {f"{NAME}.ipynb", "exercises.py"}
    (message,) = stale_records(Source.read(lesson))
    assert "`scaling-fix` has no mutant in which `int gone = 1;` becomes `int gone = 2;`" in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("version = 2", "newer than this CUDA Clinic reads"),
        (record("a", "b"), "must start with `version = 1`"),
        ("version = 1\n" + record("a", "b", why=" "), "why"),
        ("version = 1\n" + record("a", "b").replace("line", "lines"), "unknown field `lines`"),
        ("version = 1\n[[", "not readable as TOML"),
    ],
)
def test_a_bad_file_of_records_is_named(lesson, text, complaint):
    (lesson / "mutants.toml").write_text(text)
    with pytest.raises(ClinicError, match=f"mutants.toml cannot be used: .*{complaint}"):
        list(stale_records(Source.read(lesson)))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--mutants", "--on", "gpu"], "only on the emulator"),
        (["--mutants", "--exercise", "scaling"], "No exercise is called `scaling`"),
        (["--survivors", __file__], "is not the output of"),
    ],
)
def test_bad_usage_is_refused(verify, lesson, words, complaint):
    with pytest.raises(ClinicError, match=complaint):
        verify(*words)
