"""Which arguments are innocent, and which are not."""

import pytest

from tests.standin.support import emulate, kernel

STRUCTS = """
struct Body { float mass; double energy; }; struct Pair { float x, y; }; struct Span { float* data; int size; };
struct Flags { unsigned bits : 3; }; struct Padded { int id; int unused; double mass; }; struct Ref { int* to; };
struct Mixed { int id; float mass; }; struct Named { char name[8]; bool alive; int age; };"""
INNOCENT = {
    "int n": ["5", "-5", "np.uint32(5)", "np.int64(-5)", "np.array([5], 'i4')", "2**32 - 1"],
    "size_t n": ["5", "np.int64(5)", "cp.zeros(1)", "cp.zeros(1).data.ptr"],
    "bool on": ["True", "1", "np.uint8(0)"],
    "double d": ["1.5", "np.float64(1.5)"],
    "int* p": ["cp.zeros(2, 'u4')", "cp.zeros(8, 'u1')", "None", "0", "cp.cuda.alloc(8)", "cp.zeros(0, 'f8')"],
    "const char* p": ["cp.zeros(2, 'f8')", "cp.zeros(2, 'f4,f8')"],
    "void* p": ["cp.zeros(2, 'f2')"],
    "float* p": [
        "cp.zeros(2, 'c8')",
        "cp.zeros(2, 'f4,f4')",
        "cp.zeros((2, 3), 'f4')[None]",
        "cp.zeros((3, 1), 'f4').T",
    ],
    "float** p": ["cp.zeros(2, 'u8')", "cp.zeros(2, 'i8')"],
    "uchar4* p": ["cp.zeros(2, 'u4')", "cp.zeros((2, 4), 'u1')"],
    "Pair* p": ["cp.zeros((4, 2), 'f4')", "cp.zeros(2, 'f4,f4')", "cp.zeros(2, [('xy', 'f4', 2)])"],
    "Mixed* p": ["cp.zeros(4, 'i4')", "cp.zeros(4, 'i8')", "cp.zeros(2, 'u4,f4')"],
    "Body* p": ["cp.zeros(2, np.dtype('f4,f8', align=True))", "cp.zeros(2, 'f4,i4,f8')", "cp.zeros(2, 'V16')"],
    "Padded* p": ["cp.zeros(2, np.dtype('i4,f8', align=True))"],
    "Named* p": ["cp.zeros(2, np.dtype([('name', 'u1', 8), ('alive', '?'), ('age', 'i4')], align=True))"],
    "Flags* p": ["cp.zeros(2, 'u4')"],
    "Span s": ["np.zeros(1, 'u8,i4')", "np.zeros(1, np.dtype('i8,i4', align=True))[0]"],
    "Pair v": ["np.complex64(1)", "np.zeros((), 'f4,f4')"],
    "Ref r": ["cp.zeros(2, 'i4')"],
}
GUILTY = {
    "error[argument-mismatch]": {
        "int n": ["2.0", "np.float32(2)", "2**32", "np.int16(2)", "cp.zeros(1, 'i4')"],
        "long long n": ["np.int32(-1)", "1.5", "cp.arange(3).sum()"],
        "float f": ["2.0", "2", "np.int32(2)"],
        "int* p": ["cp.zeros(2)", "cp.zeros(2, 'f4')", "cp.zeros(8, bool)", "np.int32(0)", "1.5", "np.array([5])"],
        "float4* p": ["cp.zeros(4)"],
        "float** p": ["cp.zeros((2, 2))", "cp.zeros(4, 'i4')"],
        "Pair* p": ["cp.zeros((4, 2))"],
        "Body b": ["cp.zeros(2)", "1.5"],
    },
    "error[layout-mismatch]": {
        "Body* p": ["cp.zeros(2, 'f4,f8')", "cp.zeros(2, 'f8,f8')"],
        "Pair* p": ["cp.zeros(2, 'f4,i4')", "cp.zeros(2, [('y', 'f4'), ('x', 'f4')])", "cp.zeros(2, 'f4,f4,f4')"],
        "Flags* p": ["cp.zeros(2, 'u4,u2')"],
        "Body b": ["np.zeros(1, 'f4,f8')"],
    },
    "warning[argument-mismatch]": {"int n": ["True"], "float f": ["0", "0.0"]},
    "warning[layout-mismatch]": {
        "int* p": ["cp.zeros((2, 2), 'i4', order='F')", "cp.zeros(4, 'i4')[::-1]"],
        "Padded* p": ["cp.zeros(2, 'f8,f8')"],  # its two ints may be the halves of the first double
    },
}


def verdicts(runner, table):
    """What each launch in a table gets. They share one program, a launch on each line."""
    launches = [(parameter, value) for parameter, values in table.items() for value in values]
    lines = [f"{kernel(parameter, before=STRUCTS)}((1,), (1,), ({value},))" for parameter, value in launches]
    run = emulate(runner, "\n".join(lines))
    assert run.error is None
    return {
        launch: [f"{finding.severity}[{finding.kind}]" for finding in run.findings if finding.line == line]
        for line, launch in enumerate(launches, 2)
    }


def test_innocent_arguments(runner):
    assert {launch: found for launch, found in verdicts(runner, INNOCENT).items() if found} == {}


@pytest.mark.parametrize("expected", GUILTY)
def test_guilty_arguments(runner, expected):
    assert {launch: found for launch, found in verdicts(runner, GUILTY[expected]).items() if found != [expected]} == {}


def test_a_layout_mismatch_carries_both_layouts(runner):
    launch = f"{kernel('Body* p', before=STRUCTS)}((1,), (1,), (bodies,))"
    (finding,) = emulate(runner, f"bodies = cp.zeros(2, [('mass', 'f4'), ('energy', 'f8')])\n{launch}").findings
    assert [
        (layout.title, layout.size, [(m.name, m.offset, m.size) for m in layout.members]) for layout in finding.layouts
    ] == [
        ("struct Body, in the kernel", 16, [("mass", 0, 4), ("energy", 8, 8)]),
        ("the dtype of bodies, on the host", 12, [("mass", 0, 4), ("energy", 4, 8)]),
    ]


def test_a_place_in_wrongly_laid_out_records_is_said_to_be_the_dtypes(runner):
    k = kernel("S* s, double* y", "y[0] = s[1].gain;", "struct S { char id; double gain; };")
    run = emulate(runner, f"s = cp.zeros(2, [('id', 'i1'), ('gain', 'f8')])\n{k}((1,), (1,), (s, cp.zeros(1)))")
    assert "It read `s[2].gain` (as the dtype names that byte, not the kernel's struct)." in run.findings[1].details
