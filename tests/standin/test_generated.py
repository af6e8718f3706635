"""ElementwiseKernel and ReductionKernel are checked like any kernel. `cases/generated.txt` has their results."""

import pytest

from tests.standin.support import emulate, kinds

FAULTS = {
    "out-of-bounds": """
        k = cp.ElementwiseKernel('raw float32 x', 'float32 y', '''
            float here = x[i];
            y = here + x[i + 1];  // this line
        ''')
        k(cp.ones(8, 'f4'), cp.empty(8, 'f4'))
        """,
    "race": """
        k = cp.ElementwiseKernel('int32 x', 'raw int32 total',
                                 'total[0] += x')  # this line
        k(cp.arange(200, dtype='i4'), cp.zeros(1, 'i4'))
        """,
    "compile-error": """
        k = cp.ReductionKernel('T x', 'T y', 'x * x',
                               'a + c',  # this line
                               'y = a', '0')
        k(cp.ones(8))
        """,
    "uninitialized-read": """
        k = cp.ReductionKernel('T x', 'T y',
                               'x * x',  # this line
                               'a + b',
                               'y = a', '0')
        k(cp.empty(8)).get()
        """,
    "invalid-pointer": """
        helper = '''
        __device__ int fetch(const int* table, int i) {
            return table[i];  // this line
        }'''
        cp.ElementwiseKernel('uint64 p', 'int32 y', 'y = fetch((int*)p, i)', preamble=helper)(0, cp.empty(4, 'i4'))
        """,
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_named_on_the_students_line(runner, kind):
    run = emulate(runner, FAULTS[kind])
    line = next(number for number, text in enumerate(run.source.split("\n"), 1) if "this line" in text)
    assert [(finding.kind, finding.line) for finding in run.findings] == [(kind, line)]


def test_the_launch_is_in_the_trace(runner):
    run = emulate(runner, "y = cp.ElementwiseKernel('T x', 'T y', 'y = 2 * x', 'double_it')(cp.arange(300)[::2])")
    (launch,) = run.trace.launches
    assert (launch.kernel, launch.grid, launch.block, kinds(run)) == ("double_it", (2, 1, 1), (128, 1, 1), [])
    assert [(int(each.reads.sum()), int(each.writes.sum())) for each in launch.touches] == [(150, 0), (0, 150)]


def test_what_our_headers_lack_is_not_the_students_fault(runner):
    run = emulate(runner, "cp.ElementwiseKernel('raw T x', 'T y', 'y = *x.begin()')(cp.ones(2), cp.empty(2))")
    assert (kinds(run), run.faulty) == (["error[unsupported]"], False)
