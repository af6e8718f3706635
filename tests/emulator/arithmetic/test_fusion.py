"""Each expectation is what ptxas 13.0 made of the same PTX for sm_90, as its disassembly showed."""

import pytest

from cuda_clinic.emulator.arithmetic import fuse
from cuda_clinic.emulator.parse import parse


def fused(body, target="sm_90"):
    module = parse(
        f".target {target} .entry k(.param .f32 P) {{ .reg .b32 a, b, c, d, t, u, x, y; .reg .pred p; {body} }}"
    )
    fuse(module)
    return module.functions["k"].body


@pytest.mark.parametrize(
    ("body", "opcodes"),
    [
        ("add.f32 x, t, c;", "mov fma"),
        ("sub.f32 x, t, c;", "mov fms"),
        ("sub.f32 x, c, t;", "mov fnma"),
        ("add.sat.f32 x, t, c;", "mov fma"),
        ("add.f32 x, t, c; sub.f32 y, t, d;", "mov fma fms"),
        ("neg.f32 u, t; add.f32 x, u, c;", "mov neg fma"),
        ("bar.sync 0; add.f32 x, t, c;", "mov bar fma"),
        ("mul.f32 u, c, d; sub.f32 x, t, u;", "mov mul fms"),
        ("mul.f32 u, c, d; sub.f32 x, u, t;", "mul mov fms"),
        ("mul.f32 u, c, d; sub.f32 x, t, u; sub.f32 y, t, a;", "mul mov fnma sub"),
        ("add.f32 x, t, c; st.global.f32 [d], t;", "mul add st"),
        ("add.f32 x, t, t;", "mul add"),
        ("abs.f32 u, t; add.f32 x, u, c;", "mul abs add"),
        ("add.rn.f32 x, t, c;", "mul add"),
        ("@p bra L; add.f32 x, t, c; L:", "mul bra add"),
        ("L: add.f32 x, x, t; @p bra L;", "mul add bra"),
        ("div.rn.f32 y, c, d; add.f32 x, t, c;", "mul div add"),
        ("div.full.f32 y, c, d; add.f32 x, t, c;", "mov div fma"),
        ("unused: add.f32 x, t, c;", "mov fma"),
    ],
)
def test_what_follows_a_product(body, opcodes):
    assert " ".join(step.opcode for step in fused("mul.f32 t, a, b;" + body)) == opcodes


@pytest.mark.parametrize("factors", ["a, 0f42f60000", "a, u", "u, a"])
def test_a_product_with_a_constant_is_fused_across_blocks(factors):
    body = fused(f"ld.param.f32 u, [P]; mul.f32 t, {factors}; L: add.f32 x, x, t; @p bra L;")
    assert [step.opcode for step in body] == ["ld", "mov", "fma", "bra"]
    assert body[1].operands[1].name == "a"


def test_operands_of_the_fused_pair():
    copy, fma = fused("mul.ftz.f32 t, a, b; sub.ftz.f32 x, c, t;")
    assert (copy.name, *(operand.name for operand in copy.operands)) == ("mov.f32", "t", "a")
    assert (fma.name, *(operand.name for operand in fma.operands)) == ("fnma.rn.ftz.f32", "x", "t", "b", "c")


def test_a_debug_build_is_left_alone():
    assert fused("mul.f32 t, a, b; add.f32 x, t, c;", "sm_90, debug")[1].opcode == "add"
