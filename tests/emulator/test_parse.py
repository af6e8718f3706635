import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda_clinic.emulator.compile import compile_cuda
from cuda_clinic.emulator.parse import ParseError, parse
from cuda_clinic.emulator.ptx import (
    Address,
    Immediate,
    Instruction,
    Negated,
    OperandList,
    Pair,
    Register,
    Relocation,
    Sink,
    Special,
    Symbol,
    Vector,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

SAMPLE = """.version 9.0 .target sm_90 .address_size 64
.extern .func (.param .b32 result) vprintf (.param .b64 a, .param .b64 b);
.global .align 8 .u64 table[2] = {generic(data)+4, helper};
.func helper() { ret; }
.visible .entry k(.param .u64 .ptr .global .align 1 pointer, .param .align 16 .b8 pair[32]) .maxntid 128, 1, 1 {
    .reg .pred %p<2>; .reg .b32 %r<4>; .shared .align 4 .b8 tile[64];
    .loc 1 4 2
    @!%p1 ld.shared::cta.v2.u32 {%r1, _}, [tile+-8];
    { .param .b32 out; proto: .callprototype (.param .b32 _) _ (); call (out), %r1, (), proto; }
    targets: .branchtargets again, end;
again: .pragma "nounroll"; call.uni helper; brx.idx %r2, targets;
end: }
.file 1 "/some where/kernel.cu", 0, 0
.section .debug_str { $L__info_string0: .b8 95,0 }
"""


def function(body):
    return parse(f".entry k() {{ .reg .b32 %r<8>; .reg .pred %p<8>; {body} }}").functions["k"]


def test_module():
    module = parse(SAMPLE)
    kernel = module.functions["k"]
    assert list(module.functions) == ["helper", "k"]
    assert [(p.name, p.size, p.align) for p in kernel.params] == [("pointer", 8, 8), ("pair", 32, 16)]
    assert kernel.directives == {"maxntid": (128, 1, 1)}
    assert kernel.registers == {"%p1": "pred", "%r1": "b32", "%r2": "b32"}
    assert {name: variable.space for name, variable in kernel.variables.items()} == {"tile": "shared", "out#1": "param"}
    assert (kernel.labels, kernel.branch_targets) == ({"again": 2, "end": 4}, {"targets": ("again", "end")})
    operands = Vector((Register("%r1"), Sink())), Address(Symbol("tile"), -8)
    assert kernel.body[0] == Instruction("ld", ("shared::cta", "v2", "u32"), operands, Negated(Register("%p1")), 4, 4)
    assert kernel.body[1].operands == (OperandList((Symbol("out#1"),)), Register("%r1"), OperandList(()))
    assert kernel.body[2].operands == (OperandList(()), Symbol("helper"), OperandList(()))
    assert module.variables["table"].relocations == (Relocation(0, 8, "data", 4), Relocation(8, 8, "helper"))


def test_inner_scopes_shadow_registers_and_labels():
    kernel = function("{ .reg .b64 %r1; bra L; { not.b64 %r1, %r2; bra L; } L: } L: not.b32 %r1, %r1; bra L;")
    assert [instruction.operands[0].name for instruction in kernel.body] == ["L#1", "%r1#1", "L#1", "%r1", "L"]
    assert kernel.registers == {"%r1#1": "b64", "%r2": "b32", "%r1": "b32"}


@pytest.mark.parametrize(
    ("declaration", "size", "data"),
    [
        (".s16 v[2][3] = {{1}, {-1, 2}}", 12, struct.pack("<6h", 1, 0, 0, -1, 2, 0)),
        (".f32 v[] = {0f3FC00000, -2.5}", 8, struct.pack("<2f", 1.5, -2.5)),
        (".f64 v = 1e-3", 8, struct.pack("<d", 1e-3)),
        (".b8 v[100] = {010, 0x10, 0b10, 10U}", 100, bytes([8, 16, 2, 10])),
        (".v4 .f32 v[2]", 32, b""),
    ],
)
def test_initialisers(declaration, size, data):
    variable = parse(f".global {declaration};").variables["v"]
    assert (variable.size, variable.data) == (size, data)


def test_address_in_a_packed_struct():
    variable = parse(".global .u8 v[3] = {7, 0xFF(generic(x)+2), 0xFF00(generic(x)+2)};").variables["v"]
    assert variable.relocations == (Relocation(1, 1, "x", 2, 0), Relocation(2, 1, "x", 2, 1))


@pytest.mark.parametrize(
    ("literal", "dtype", "raw"),
    [
        ("-1", "u2", 0xFFFF),
        ("0f7F800001", "f4", 0x7F800001),
        ("0f3F800000", "u4", 0x3F800000),
        ("1.5", "f4", 0x3FC00000),
    ],
)
def test_literal_as_an_operand(literal, dtype, raw):
    array = function(f"mov.b32 %r1, {literal};").body[0].operands[1].array(np.dtype(dtype))
    assert (array.dtype, array.view(f"u{array.itemsize}").tolist()) == (dtype, [raw])


def test_lines_follow_inlining_and_fill_gaps():
    body = """first; .loc 2 10 1 own; .loc 2 3 1, function_name f, inlined_at 2 10 1 helper;
    .loc 1 700 1, function_name g+4, inlined_at 2 3 1 .loc 1 80 1, function_name h, inlined_at 1 700 1 header;
    .loc 2 0 0 merged;"""
    kernel = parse(f'.entry k() {{ {body} }} .file 1 "/include/mykernel.cu" .file 2 "kernel.cu"').functions["k"]
    assert [(step.line, step.own_line) for step in kernel.body] == [(10, 0), (10, 10), (3, 10), (3, 10), (3, 0)]


@pytest.mark.parametrize("debug", [False, True])
def test_lines_of_compiled_code(debug):
    source = "void put(int* x) {\n *x = 1;\n}\n__global__ void k(int* x, double* y) {\n put(x);\n *y = sin(*y);\n}"
    functions = parse(compile_cuda(source, debug=debug).ptx).functions.values()
    stores = [step for each in functions for step in each.body if step.opcode == "st" and step.line]
    assert {step.line for step in stores if not {"param", "local"} & {*step.modifiers}} == {2, 6}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\nint main() {}", "line 3 of the PTX: expected a variable or a function, found `int`"),
        (".entry k() {\n ret;", "line 2 of the PTX: the text ends too early"),
        (".entry k() { L: L: }", "line 1 of the PTX: the label `L` is defined twice"),
        (".global .u8 v[1] = {1, 2};", "line 1 of the PTX: too many initial values for `v`"),
        (".entry k() { mov " + "{" * 5000, "line 1 of the PTX: brackets are nested too deeply"),
        (
            ".entry k() { .reg .b32 a; vadd.u32.u32.u32 a, a.b0, a; }",
            "line 1 of the PTX: selecting a part of a register, as in `a.b0`, is not supported",
        ),
    ],
    ids=["not PTX", "cut off", "label", "initialiser", "nesting", "selector"],
)
def test_errors_say_what_and_where(text, message):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert str(caught.value) == message


registers = st.integers(0, 7).map(lambda n: Register(f"%r{n}"))
predicates = st.integers(0, 7).map(lambda n: Register(f"%p{n}"))
symbols = st.sampled_from(["x", "$str$1", "_Z1fv", "e5"]).map(Symbol)
scalars = st.one_of(
    registers,
    st.builds(Immediate, st.integers(-(2**63), 2**64 - 1)),
    st.builds(Immediate, st.integers(0, 2**32 - 1), st.just("f32")),
    st.builds(Immediate, st.integers(0, 2**64 - 1), st.just("f64")),
    st.sampled_from([Sink(), Special("%tid.x"), Special("%r8")]),
)
operands = st.one_of(
    scalars,
    symbols,
    st.builds(Negated, predicates),
    st.builds(Pair, registers, predicates),
    st.builds(Address, st.one_of(registers, symbols, st.none()), st.integers(-999, 999)),
    st.lists(scalars, min_size=1, max_size=4).map(lambda items: Vector(tuple(items))),
)
instructions = st.builds(
    Instruction,
    st.sampled_from(["ld", "add", "mul24", "unheard_of"]),
    st.lists(st.sampled_from(["s32", "v4", "L2::128B", "2d", "NaN"]), max_size=3).map(tuple),
    st.lists(operands, max_size=4).map(tuple),
    st.one_of(st.none(), predicates, st.builds(Negated, predicates)),
)
gaps = st.sampled_from([" ", "\t", "\r\n", " // ; } \n", " /* { \n */ "])


def spell(node):
    """The tokens of a node."""
    match node:
        case Instruction(guard=guard):
            return [*(["@", *spell(guard)] if guard else []), node.name, *listed(node.operands), ";"]
        case Immediate(value, kind):
            return [{"int": str(value), "f32": f"0f{value:08X}", "f64": f"0d{value:016x}"}[kind]]
        case Address(base, offset):
            return ["[", *([*spell(base), "+"] if base else []), str(offset), "]"]
        case Vector(items):
            return ["{", *listed(items), "}"]
        case Pair(first, second):
            return [*spell(first), "|", *spell(second)]
        case Negated(register):
            return ["!", register.name]
    return ["_" if node == Sink() else node.name]


def listed(items):
    return [token for item in items for token in (",", *spell(item))][1:]


@seeded
@given(st.lists(instructions, max_size=4), gaps)
def test_any_instructions_survive_writing_and_parsing(body, gap):
    assert function(gap.join(token for instruction in body for token in spell(instruction))).body == body


@seeded
@given(st.sampled_from([1, 2, 4, 8]), st.lists(st.integers(-128, 127), min_size=1), st.integers(0, 9))
def test_any_integer_array_has_numpys_bytes(size, numbers, spare):
    text = f".const .s{8 * size} v[{len(numbers) + spare}] = {{{', '.join(map(str, numbers))}}};"
    variable = parse(text).variables["v"]
    assert variable.data.ljust(variable.size, b"\0") == np.array(numbers + [0] * spare, f"<i{size}").tobytes()


@settings(seeded, max_examples=400)
@given(st.integers(0, len(SAMPLE)), st.integers(0, 12), st.text('{}[]();:,.|@!%<>=+-"/*0fx9_ \né²', max_size=3))
def test_damaged_text_parses_or_is_refused_at_one_of_its_lines(start, length, replacement):
    text = SAMPLE[:start] + replacement + SAMPLE[start + length :]
    try:
        module = parse(text)
    except ParseError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    else:
        assert all(index <= len(each.body) for each in module.functions.values() for index in each.labels.values())
