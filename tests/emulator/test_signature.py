"""Parameter types and struct layouts, as the compiler has them."""

import pytest

from cuda_clinic.emulator import declarations
from cuda_clinic.emulator.compile import CompileError
from cuda_clinic.emulator.signature import Program

SOURCE = r"""
#define T 16  // struct Fake { int x; };
struct Particle;
enum Mode { FAST, EXACT };
struct Link { Particle* to; float distance; };
struct __align__(16) Particle {
    float mass, density;
    Link* __restrict__ links;
    int cells[2][3];
    __device__ float weight() const { return mass; }
    const Link nearest;
    static const int LIMIT = 4;
};
typedef struct { char tag; double energy; } Body;
extern "C" {
__global__ void __launch_bounds__(128) step(const Particle* __restrict__ all, Body body, float (*rows)[T], void* raw,
                                           size_t n, Mode mode, unsigned short** planes, bool, float4* quads) {}
}
template <class V> __global__ void put(V* x, V value) { *x = value; }
"""


@pytest.fixture(scope="module")
def program():
    return Program(SOURCE, name_expressions=["put<double>"])


def spelt(parameters):
    return [f"{each.type} {each.name}".strip() for each in parameters]


def test_parameters(program):
    expected = "Particle* all, Body body, float* rows, void* raw, unsigned long n, enum mode, unsigned short** planes"
    assert spelt(program.parameters("step")) == [*expected.split(", "), "bool", "float4* quads"]
    assert spelt(program.parameters("put<double>")) == ["double* x", "double value"]


def test_struct_layouts(program):
    particles, body = (parameter.type for parameter in program.parameters("step")[:2])
    assert (particles.size, particles.pointee.size, body.size) == (8, 64, 16)
    assert [(field.name, field.offset, str(field.type)) for field in particles.fields] == [
        ("mass", 0, "float"),
        ("density", 4, "float"),
        ("links", 8, "Link*"),
        ("cells", 16, "int[6]"),
        ("nearest", 40, "Link"),
    ]
    assert [(field.name, field.offset) for field in body.fields] == [("tag", 0), ("energy", 8)]


def test_probe_leaves_nothing_in_the_module(program):
    assert [name for name in program.module.variables if "probe" in name] == []


@pytest.mark.parametrize(
    "obstacle",
    [
        "#if 0\nstruct Gone { int x; };\n#endif\n",
        '#if 0\nextern "C" __global__ void gone() {}\n#endif\n',
        "__global__ void twice(int) {} __global__ void twice(float) {}",
    ],
)
def test_sizes_survive_what_misleads_the_reading_of_the_text(obstacle):
    program = Program(obstacle + 'struct P { char c; double d; }; extern "C" __global__ void k(P* p) {}')
    assert program.parameters("k")[0].type.pointee.size == 16


def test_a_mangled_name_has_no_signature():
    assert Program("__global__ void k(int*) {}").parameters("_Z1kPi") is None


def test_errors_are_the_sources_own():
    with pytest.raises(CompileError) as raised:
        Program('extern "C" __global__ void k() {\n  nonsense;\n}')
    assert [each.line for each in raised.value.diagnostics] == [2]


@pytest.mark.parametrize(
    "body", ["int bits : 3;", "private: int x;", "union { int i; float f; };", "int (*call)(int);", "FIELDS(a, b);"]
)
def test_unclear_members_are_not_guessed(body):
    assert declarations.structs(f"struct S {{ int first; {body} }};") == {"S": ()}
