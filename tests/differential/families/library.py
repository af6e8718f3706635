"""The math library and the intrinsics, as CUDA C++ calls them."""

from tests.differential.case import PRELUDE, Case, Row, batches, expand, kernel
from tests.differential.seeded import Dice, values

MODE = "_[rn,rz,ru,rd]"
HEADERS = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
typedef __half f16; typedef __half2 f16x2; typedef __nv_bfloat16 bf16; typedef __nv_bfloat162 bf16x2;
"""
_ROUNDING = "[rint,nearbyint,round,trunc,floor,ceil,fabs,logb,sqrt]"
_BINARY = "[fmin,fmax,fdim,copysign,nextafter]"

# Each pattern has the types of its result and arguments.
INTRINSICS = {
    "__[popc,clz,ffs,brev]": "u32 u32",
    "__[popcll,clzll,ffsll]": "u32 u64",
    "__brevll": "u64 u64",
    "__[mulhi,umulhi,mul24,umul24,hadd,rhadd,uhadd,urhadd]": "u32 s32 s32",
    "__[mul64hi,umul64hi]": "u64 u64 u64",
    "__[sad,usad,byte_perm,funnelshift_[l,r,lc,rc]]": "u32 u32 u32 u32",
    "__[dp4a,dp2a_lo,dp2a_hi,vimax3_s32,vimin3_s16x2,viaddmax_s32_relu,viaddmin_u16x2]": "u32 s32 s32 s32",
    "__v[abs,absss,neg,negss][2,4]": "u32 u32",
    "__v[add,addss,addus,sub,subss,subus,avgs,avgu,haddu,absdiffs,absdiffu,maxs,minu,sads,sadu][2,4]": "u32 u32 u32",
    "__v[cmp,set][eq,ne,ges,ltu][2,4]": "u32 u32 u32",
    f"__[fadd,fsub,fmul,fdiv]{MODE}": "f32 f32 f32",
    f"__[frcp,fsqrt]{MODE}": "f32 f32",
    f"__fmaf{MODE}": "f32 f32 f32 f32",
    f"__[dadd,dmul,ddiv]{MODE}": "f64 f64 f64",
    f"__[drcp,dsqrt]{MODE}": "f64 f64",
    f"__fma{MODE}": "f64 f64 f64 f64",
    f"__float2[int,uint,ll,ull]{MODE}": "u64 f32",
    f"__double2[int,uint,ll,ull]{MODE}": "u64 f64",
    f"__[int,uint,ll,ull]2float{MODE}": "f32 s64",
    f"__[ll,ull]2double{MODE}": "f64 s64",
    f"__double2float{MODE}": "f32 f64",
    "__double2[hi,lo]int": "s32 f64",
    "__hiloint2double": "f64 s32 s32",
    "__saturatef": "f32 f32",
}
EXACT_MATH = {
    f"{_ROUNDING}f": "f32 f32",
    _ROUNDING: "f64 f64",
    f"{_BINARY}f": "f32 f32 f32",
    _BINARY: "f64 f64 f64",
    "[isnan,isinf,isfinite,signbit,ilogbf,llrintf,llroundf]": "s64 f32",
    "[isnan,isinf,signbit,ilogb,llrint,llround]": "s64 f64",
    "[ldexpf,scalbnf]": "f32 f32 s8",
    "ldexp": "f64 f64 s16",
    "[log,log2,log10,log1p,sin,cos,sinpi,cospi]f": "f32 f32",
    "[exp,exp2,exp10,expm1,sin,cos,sinpi,cospi,erf]": "f64 f64",
    "[fmodf,remainderf]": "f32 angle angle",
    "[fmod,remainder]": "f64 angle angle",
}
# These start from an approximate instruction.
APPROXIMATE_MATH = {
    "[exp,exp2,exp10,expm1,tan,asin,acos,atan,sinh,cosh,tanh,asinh,acosh,atanh,cbrt,rcbrt,rsqrt]f": "f32 f32",
    "[erf,erfc,erfinv,normcdf,tgamma]f": "f32 f32",
    "[pow,atan2,hypot,rhypot,__fdivide]f": "f32 f32 f32",
    "[log,log2,log10,log1p,tan,asin,acos,atan,sinh,cosh,tanh,asinh,acosh,atanh,cbrt,rsqrt]": "f64 f64",
    "[erfc,erfinv,normcdf,tgamma]": "f64 f64",
    "[pow,atan2,hypot]": "f64 f64 f64",
    "[lgamma,j0,j1]f": "f32 angle",
    "__[exp,exp10]f": "f32 angle",
    "__frsqrt_rn": "f32 f32",
}
EXACT_HALF = {
    "__h[add,sub,mul,min,max,max_nan,add_sat,mul_sat]": "f16 f16 f16",
    "__h[add,sub,mul,min,min_nan,add_sat]": "bf16 bf16 bf16",
    "__h[add2,sub2,mul2,min2,max2,eq2,ltu2]": "f16x2 f16x2 f16x2",
    "__h[add2,mul2,max2,ge2]": "bf16x2 bf16x2 bf16x2",
    "__hfma[,_sat,_relu]": "f16 f16 f16 f16",
    "__h[fma2,cmadd]": "f16x2 f16x2 f16x2 f16x2",
    "__hfma2": "bf16x2 bf16x2 bf16x2 bf16x2",
    "[__habs,__hneg,hceil,hfloor,hrint,htrunc]": "f16 f16",
    "__h[eq,ne,lt,geu]": "u32 f16 f16",
    f"[__hisnan,__hisinf,__half2[int,uint,short,ushort,ll,ull]{MODE}]": "u64 f16",
    f"__bfloat162[int,ull]{MODE}": "u64 bf16",
    f"__float2half{MODE}": "f16 f32",
    f"__float2bfloat16{MODE}": "bf16 f32",
    f"__[int,ull]2half{MODE}": "f16 s32",
    f"__[int,ll]2bfloat16{MODE}": "bf16 s64",
    "__double2half": "f16 f64",
    "__floats2half2_rn": "f16x2 f32 f32",
    "__[low,high]2float": "f32 f16x2",
    "__lowhigh2highlow": "f16x2 f16x2",
}
APPROXIMATE_HALF = {
    "h[sqrt,rsqrt,rcp,exp,exp2,exp10,log,log2,log10,sin,cos]": "f16 f16",
    "h[sqrt,rcp,exp,log,sin]": "bf16 bf16",
    "h2[sqrt,exp,log]": "f16x2 f16x2",
    "__hdiv": "f16 f16 f16",
}


def cases():
    yield from _cases("intrinsics", INTRINSICS, calls=16)
    yield from _cases("exact_math", EXACT_MATH, calls=6)
    yield from _cases("approximate_math", APPROXIMATE_MATH, calls=4, ulps=4)
    yield from _cases("exact_half", EXACT_HALF, calls=24, headers=HEADERS)
    yield from _cases("approximate_half", APPROXIMATE_HALF, calls=10, ulps=1, headers=HEADERS)


def _cases(group, table, calls, ulps=0, headers=""):
    functions = [(name, *types.split()) for pattern, types in table.items() for name in dict.fromkeys(expand(pattern))]
    for number, batch in enumerate(batches(functions, calls)):
        name = f"library_{group}_{number}"
        dice, lanes = Dice(name), 128 if ulps else 256
        operands = list(dict.fromkeys(operand for _, _, *kinds in batch for operand in enumerate(kinds)))
        statements = [
            f"auto {kind}_{n} = GET({kind.replace('angle', 'f32')}, {row});" for row, (n, kind) in enumerate(operands)
        ]
        statements += [_call(row, *function) for row, function in enumerate(batch)]
        inputs = [values(dice, kind, lanes, position) for position, kind in operands]
        rows = [Row(f"{function}({', '.join(kinds)})", result, True, ulps) for function, result, *kinds in batch]
        yield Case(name, headers + PRELUDE + kernel(name, lanes, statements), inputs, rows, (lanes // 128,), (128,))


def _call(row, function, result, *kinds):
    cast = "(f64) " if result == "f64" and "angle" in kinds else ""
    arguments = ", ".join(f"{cast}{kind}_{position}" for position, kind in enumerate(kinds))
    return f"PUT({row}, ({result}) {function}({arguments}));"
