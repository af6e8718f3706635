"""Single PTX instructions in inline assembly, on every pair of edge cases."""

from tests.differential.case import PRELUDE, Case, Row, batches, expand, kernel
from tests.differential.seeded import Dice, values, width

INTEGER = "[s16,u16,s32,u32,s64,u64]"
WORD = "[s32,u32,s64,u64]"
ANY_INTEGER = "[s8,u8,s16,u16,s32,u32,s64,u64]"
MODE = "[rn,rz,rm,rp]"
SINGLE = "[ftz.,]f32"
HALF = "[f16,ftz.f16,f16x2,bf16,bf16x2]"
FLOAT_TEST = "[eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan]"

# Each pattern has the types of its result and sources. T is its last type and D its last but one.
# A pattern with operands is the whole assembly text, in which p and q are predicates.
EXACT = {
    f"[add,sub,min,max,div,rem,mul.lo,mul.hi].{INTEGER}": "T T T",
    "[add.sat,sub.sat,min.relu,max.relu].s32": "T T T",
    "[add.s16x2,add.u16x2,min.s16x2,max.u16x2,max.relu.s16x2]": "T T T",
    "[abs,neg].[s16,s32,s64]": "T T",
    f"[mad.lo,mad.hi,sad].{INTEGER}": "T T T T",
    "[mad,mad24].hi.sat.s32": "T T T T",
    "mul.wide.[s16,u16]": "u32 T T",
    "mul.wide.[s32,u32]": "u64 T T",
    "mad.wide.[s32,u32]": "u64 T T u64",
    "mul24.[lo,hi].[s32,u32]": "T T T",
    "mad24.[lo,hi].[s32,u32]": "T T T T",
    "add.cc.u32 %0, %1, %2; addc.cc.u32 %0, %3, %1; addc.u32 %0, %0, 0": "u32 u32 u32 u32",
    "sub.cc.s32 %0, %1, %2; subc.cc.s32 %0, %3, %1; subc.s32 %0, %0, 0": "u32 u32 u32 u32",
    "add.cc.s64 %0, %1, %2; addc.cc.s64 %0, %3, %1; addc.s64 %0, %0, 0": "u64 u64 u64 u64",
    "sub.cc.u64 %0, %1, %2; subc.cc.u64 %0, %3, %1; subc.u64 %0, %0, 0": "u64 u64 u64 u64",
    "sub.cc.u32 %0, %1, %2; addc.cc.u32 %0, %3, %1; subc.u32 %0, %0, 0": "u32 u32 u32 u32",
    "add.cc.u64 %0, %1, %2; subc.cc.u64 %0, %3, %1; addc.u64 %0, %0, 0": "u64 u64 u64 u64",
    "mad.lo.cc.u32 %0, %1, %2, %3; madc.hi.cc.[u32,s32] %0, %1, %2, %3; addc.u32 %0, %0, 0": "u32 u32 u32 u32",
    "mad.hi.cc.u64 %0, %1, %2, %3; madc.[lo,hi].u64 %0, %1, %2, %3": "u64 u64 u64 u64",
    "[and,or,xor].[b16,b32,b64]": "T T T",
    "[and,or,xor].pred": "T T T",
    "[not.pred,not.b16,not.b64,cnot.b16,cnot.b32,cnot.b64,brev.b32,brev.b64]": "T T",
    "lop3.b32 %0, %1, %2, %3, [0,0x1A,0x96,0xE8,0xFF]": "b32 b32 b32 b32",
    f"[shl.[b16,b32,b64],shr.{INTEGER},szext.[wrap,clamp].[s32,u32]]": "T T u32",
    "shf.[l,r].[wrap,clamp].b32": "T T T T",
    "prmt.b32[,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16]": "b32 b32 b32 b32",
    f"[[popc,clz].[b32,b64],bfind[,.shiftamt].{WORD}]": "u32 T",
    f"bfe.{WORD}": "T T u8 u8",
    "bfi.[b32,b64]": "T T T u8 u8",
    "bmsk.[wrap,clamp].b32": "T T T",
    "and.b32 %0, %2, 31; fns.b32 %0, %1, %0, [0,1,2,9,-1,-3]": "b32 b32 u32",
    "[dp4a,dp2a.lo,dp2a.hi].[s32,u32].[s32,u32]": "u32 u32 u32 u32",
    "v[add,sub,avrg,absdiff,min,max][2,4].[s32.s32.s32,u32.u32.u32,u32.s32.u32][,.sat,.add]": "T T T T",
    "vset[2,4].[s32.s32,u32.u32].[eq,lt,ge][,.add]": "T T T T",
    "v[add,sub,absdiff,min,max].[s32.s32.s32[,.sat],u32.u32.u32[,.sat],u32.s32.u32]": "T T T",
    "setp.[eq,ne,lt,le,gt,ge].[s16,s32,u32,s64]": "pred T T",
    "setp.[lo,ls,hi,hs].[u16,u64]": "pred T T",
    f"setp.{FLOAT_TEST}.[f32,ftz.f32,f64,f16,bf16]": "pred T T",
    "setp.lt.[and,or,xor].[s32,ftz.f16]": "pred T T pred",
    "setp.[gt.s32,ltu.f32,le.f16x2,neu.bf16x2] p|q, %1, %2; selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2": "u32 f32 f32",
    "setp.gt.s32 p, %1, 0; setp.lt.[and,or].s32 p|q, %1, %2, !p; selp.u32 %0, 1, 0, q": "u32 s32 s32",
    "set.[lt,neu].[u32.f32,f32.f32,ftz.s32.f32,u32.f64,f16.f16,f16.f32,u32.f16,bf16.bf16]": "D T T",
    "set.[eq,gtu].[f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,u32.bf16x2]": "D T T",
    "set.ge.xor.[u32,f32].s64": "D T T pred",
    "selp.[b16,s32,u64,f32,f64]": "T T T pred",
    "slct.[u32.s32,f64.f32,ftz.b16.f32]": "D D D T",
    "testp.[finite,infinite,number,notanumber,normal,subnormal].[f32,f64]": "pred T",
    f"[add,sub,mul,div].{MODE}.[ftz.f32,f32,f64]": "T T T",
    f"[rcp,sqrt].{MODE}.[ftz.f32,f32,f64]": "T T",
    f"[fma.{MODE}.[ftz.f32,f32,f64],mad.rn.[f32,f64],fma.[rn,rz].sat.f32]": "T T T T",
    "[add,mul].[sat.f32,rm.ftz.sat.f32,sat.f16,sat.f16x2]": "T T T",
    f"[add,sub,mul].{HALF}": "T T T",
    f"fma.rn.[{HALF},sat.f16,relu.f16,relu.bf16x2]": "T T T T",
    f"[abs,neg].[{SINGLE},f64,{HALF}]": "T T",
    f"[min,max].[{SINGLE},f64,{HALF},[NaN,xorsign.abs,NaN.xorsign.abs].[f32,f16,bf16x2]]": "T T T",
    "copysign.[f32,f64]": "T T T",
    f"cvt.{ANY_INTEGER}.{ANY_INTEGER}": "D T",
    "cvt.sat.[[s8,u8].[s16,u32,s64],[s16,u16].[s32,u64],u32.[s8,s32,s64],s32.[u32,s64],u64.s64,s64.u64]": "D T",
    f"cvt.{MODE}.[f16,bf16,f32,f64].{INTEGER}": "D T",
    "cvt.rn.[[f16,f32,f64].[s8,u8],sat.f32.s32]": "D T",
    f"cvt.{MODE}i.{WORD}.[f16,bf16,f32,f64]": "D T",
    "cvt.[rni,rzi].[s8,u8,s16,u16].[f16,f32,f64]": "D T",
    "cvt.[rmi,rpi].ftz.[s32,u64].f32": "D T",
    f"cvt.{MODE}i.[f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,f64.f64]": "D T",
    f"cvt.{MODE}.[[f16,bf16].[f32,f64],[ftz.,]f32.f64,ftz.[f16,bf16].f32]": "D T",
    "cvt.[[f32,f64].[f16,bf16],[ftz.,]f64.f32,ftz.f32.[f32,bf16],rn.f16.bf16,rn.bf16.f16]": "D T",
    "cvt.[sat.[f32.f32,f64.f64,f32.f16,f64.f32],ftz.sat.f32.f32,rn.sat.[f16.f32,f32.f64]]": "D T",
    "cvt.[[rn,rz].[relu,satfinite].[f16,bf16],[rna,rn,rz].tf32].f32": "D T",
    "cvt.[[rn,rz][,.relu].[f16x2,bf16x2],rn.satfinite[,.relu].[e4m3x2,e5m2x2]].f32": "D T T",
    "cvt.rn.[satfinite.[e4m3x2,e5m2x2].f16x2,[relu.,]f16x2.[e4m3x2,e5m2x2]]": "D T",
    "cvt.pack.sat.[s16,u16].s32": "u32 T T",
    "cvt.pack.sat.[s8,u8].s32.b32": "u32 s32 s32 b32",
}
# Patterns with their types, the tolerance in units in the last place, and an absolute one.
APPROXIMATE = {
    f"[rcp,sqrt,rsqrt,ex2].approx.{SINGLE}": ("T T", 2, 0),
    f"div.[approx,full].{SINGLE}": ("T T T", 2, 0),
    f"lg2.approx.{SINGLE}": ("T T", 2, 2**-21),
    f"[sin,cos].approx.{SINGLE}": ("T angle", 2, 2**-20),
    "tanh.approx.f32": ("T T", 2**8, 0),
    "[tanh.approx.[f16,f16x2,bf16,bf16x2],ex2.approx.[f16,f16x2,ftz.bf16,ftz.bf16x2]]": ("T T", 1, 0),
    "rsqrt.approx.f64": ("T T", 2, 0),
    "[rcp,rsqrt].approx.ftz.f64": ("T T", 2**33, 0),
}


def cases():
    exact = [_form(text, types) for pattern, types in EXACT.items() for text in dict.fromkeys(expand(pattern))]
    approximate = [
        _form(text, *details) for pattern, details in APPROXIMATE.items() for text in dict.fromkeys(expand(pattern))
    ]
    for number, forms in enumerate(batches(exact, 24)):
        yield _case(f"instructions_exact_{number}", forms, blocks=8)
    for number, forms in enumerate(batches(approximate, 12)):
        yield _case(f"instructions_approximate_{number}", forms, blocks=2)


def _form(text, signature, ulps=0, absolute=0):
    words = text.split(".")
    result, *sources = ({"T": words[-1], "D": words[-2]}.get(kind, kind) for kind in signature.split())
    if text[0] == "v":
        result, sources = "u32", ["u32"] * len(sources)
    # Which payload a double's NaN inherits depends on how the assembler orders the operands.
    any_nan = result == "f64" and words[0] not in ("selp", "slct", "copysign", "cvt")
    return Row(text, result, any_nan, ulps, absolute), sources


def _case(name, forms, blocks):
    dice, lanes = Dice(name), 256 * blocks
    operands = list(dict.fromkeys(operand for _, sources in forms for operand in enumerate(sources)))
    loads = [f"u64 {kind}_{position} = GET(u64, {row});" for row, (position, kind) in enumerate(operands)]
    statements = [_statement(number, row, sources) for number, (row, sources) in enumerate(forms)]
    inputs = [values(dice, kind, lanes, position) for position, kind in operands]
    source = PRELUDE + kernel(name, lanes, loads + statements)
    return Case(name, source, inputs, [row for row, _ in forms], (blocks,), (256,))


def _statement(number, row, sources):
    kinds = [row.kind, *sources]
    text = row.label if " " in row.label else _assembly(row.label, kinds)
    # Bit fields are placed by 32-bit operands, but only values below 256 are defined.
    sizes = [32 if kind == "u8" and text.startswith("bf") else max(16, width(kind)) for kind in kinds]
    letters = [{16: "h", 32: "r", 64: "l"}[size] for size in sizes]
    inputs = ", ".join(f'"{letters[n + 1]}"((u{sizes[n + 1]}) {kind}_{n})' for n, kind in enumerate(sources))
    assembly = f'asm volatile("{{ .reg .pred p, q, p<4>; {text}; }}" : "={letters[0]}"(r) : {inputs});'
    return f"{{ u{sizes[0]} r; {assembly} PUT({number}, r); }}"


def _assembly(name, kinds):
    """Predicates cannot be operands of `asm`, so they go in and out as numbers."""
    before = [f"setp.ne.u16 p{n}, %{n}, 0" for n, kind in enumerate(kinds) if n and kind == "pred"]
    operands = ", ".join(f"p{n}" if kind == "pred" else f"%{n}" for n, kind in enumerate(kinds))
    after = ["selp.u16 %0, 1, 0, p0"] if kinds[0] == "pred" else []
    return "; ".join([*before, f"{name} {operands}", *after])
