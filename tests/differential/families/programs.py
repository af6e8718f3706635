"""Random programs of one thread: expressions, control flow, calls and local arrays.

Nothing in them is undefined. Signed arithmetic goes through unsigned types, shift counts and indices are masked,
divisors are guarded, floats become integers through saturating intrinsics, and every loop has a bound.
"""

from tests.differential.case import PRELUDE, Case, Row, kernel
from tests.differential.families.library import HEADERS
from tests.differential.seeded import Dice, values, width

LANES = 128
INTEGERS = ["s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"]
FLOATS = ["f32", "f64"]
# Whether a product is fused into a sum also depends on how ptxas moves code about, which the emulator does not
# imitate. In these results it decides otherwise than the emulator, so they get a tolerance, also for the sign of 0.
FUSED_DIFFERENTLY = {("programs_floats_32", 1), ("programs_mixed_0", 2)}
FUSION_TOLERANCE = {"ulps": 4, "absolute": 2.0**-149}
HELPERS = """
template <class T> __device__ T quotient(T a, T b) { return b == 0 || b == (T) -1 ? a : a / b; }
template <class T> __device__ T modulo(T a, T b) { return b == 0 || b == (T) -1 ? b : a % b; }
"""


class Writer:
    """Writes code over one variable, v0, v1 and so on, for each of `kinds`."""

    def __init__(self, dice, kinds):
        self.dice = dice
        self.kinds = kinds
        self.callable = []
        self.array = None
        self._loops = 0

    def expression(self, kind, depth):
        if depth <= 0:
            return self._leaf(kind)
        roll = self.dice.below(12)
        if roll == 0:
            return f"({self.condition(depth - 1)} ? {self.expression(kind, depth - 1)} : {self._leaf(kind)})"
        if roll == 1:
            other = self.dice.pick(self.kinds)
            return self._convert(self.expression(other, depth - 1), other, kind)
        if roll in (2, 3, 4) and self.callable:
            template, result, parameters = self.dice.pick(self.callable)
            call = template.format(*(self.expression(parameter, depth - 1) for parameter in parameters))
            return self._convert(call, result, kind)
        template = self._integer_template(kind) if kind in INTEGERS else self._float_template(kind)
        operands = {
            name: self.expression(kind, depth - self.dice.between(1, 2)) for name in "abc" if f"{{{name}}}" in template
        }
        return f"(({kind}) ({template.format(**operands)}))"

    def condition(self, depth):
        if depth > 0 and self.dice.below(4) == 0:
            return f"({self.condition(depth - 1)} {self.dice.pick('&& || !=')} !{self.condition(depth - 1)})"
        if self.dice.below(4) == 0:
            return f"(({self.expression('u32', depth)} & {1 << self.dice.below(5)}) != 0)"
        kind = self.dice.pick(self.kinds)
        return f"({self.expression(kind, depth)} {self.dice.pick('< <= > >= < > == !=')} {self._leaf(kind)})"

    def block(self, depth, in_loop=False):
        return "{\n" + "\n".join(self._statement(depth, in_loop) for _ in range(self.dice.between(1, 2))) + "\n}"

    def assignment(self, depth=2):
        if self.array and self.dice.below(3) == 0:
            return f"{self._element()} = {self.expression(self.array[0], depth)};"
        number = self.dice.below(len(self.kinds))
        kind = self.kinds[number]
        return f"v{number} {'^=' if kind in INTEGERS else '='} {self.expression(kind, depth)};"

    def _statement(self, depth, in_loop):
        roll = self.dice.below(7) if depth else 0
        if roll == 0:
            leave = f" if ({self.condition(0)}) {self.dice.pick('break continue')};"
            return self.assignment() + (leave if in_loop and self.dice.below(2) else "")
        if roll < 3:
            return f"if ({self.condition(1)}) {self.block(depth - 1, in_loop)} else {self.block(0, in_loop)}"
        if roll == 3:
            return self._switch(depth, in_loop)
        if roll == 4:
            return f"{self.assignment()} if ({self.condition(0)} && {self.condition(0)}) goto done;"
        return self._loop(depth)

    def _switch(self, depth, in_loop):
        count, step = self.dice.between(3, 9), self.dice.pick([1, 1, 1, 5])
        arms = [
            f"case {n * step}: {self.assignment(1)} {self.dice.pick(['break;', 'break;', ''])}" for n in range(count)
        ]
        selector = f"{self.expression('u32', 1)} % {count + 1} * {step}"
        return "\n".join([f"switch ({selector}) {{", *arms, f"default: {self.block(depth - 1, in_loop)}", "}"])

    def _loop(self, depth):
        self._loops += 1
        n, bound, body = f"n{self._loops}", f"{self.expression('u32', 1)} % 5", self.block(depth - 1, True)
        if self.dice.below(2):
            return f"for (u32 {n} = {bound}; {n} < 4; {n}++) {body}"
        return f"{{ u32 {n} = {bound}; do {body} while ({n}-- > 1); }}"

    def _leaf(self, kind):
        roll = self.dice.below(8)
        if roll == 0:
            return self._constant(kind)
        if roll < 3 and self.array:
            return self._convert(self._element(), self.array[0], kind)
        alike = [number for number, other in enumerate(self.kinds) if other == kind]
        number = self.dice.pick(alike if alike and roll > 1 else range(len(self.kinds)))
        return self._convert(f"v{number}", self.kinds[number], kind)

    def _element(self):
        number = self.dice.below(len(self.kinds))
        return f"array[{self._convert(f'v{number}', self.kinds[number], 'u32')} % {self.array[1]}]"

    def _constant(self, kind):
        if kind in INTEGERS:
            return f"(({kind}) {self.dice.pick([self.dice.below(20), self.dice.below(2 ** width(kind))])}ull)"
        return f"(({kind}) ({self.dice.between(-99, 99)}.{self.dice.below(100)}))"

    def _convert(self, text, source, kind):
        if source == kind:
            return text
        if source not in INTEGERS and kind in INTEGERS:
            name = {"f32": "float", "f64": "double", "f16": "half", "bf16": "bfloat16"}[source]
            whole = {"s64": "ll", "u64": "ull", "u32": "uint"}.get(kind, "int")
            text = f"__{name}2{whole}_{self.dice.pick('rz rn ru rd')}({text})"
        return f"(({kind}) {text})"

    def _integer_template(self, kind):
        wide = "u64" if width(kind) == 64 else "u32"
        # ptxas 13.0 gets `neg.s16` of -32768 wrong when the result is widened, so the GPU is no judge of it.
        negate = "-" if width(kind) > 16 else "~"
        return self.dice.pick(
            [
                *(f"({wide}) {{a}} {operator} ({wide}) {{b}}" for operator in "+-*+-*&|^"),
                f"({wide}) {{a}} * ({wide}) {{b}} + ({wide}) {{c}}",
                f"({wide}) {{a}} << ({{b}} & {width(wide) - 1})",
                f"{{a}} >> ({{b}} & {width(kind) - 1})",
                f"{{a}} >> {self.dice.below(width(kind))} & {2 ** self.dice.between(1, 12) - 1}",
                f"{{a}} {self.dice.pick('/ %')} {self.dice.between(2, 100)}",
                *(f"{function}({{a}}, {{b}})" for function in ("quotient", "modulo", "min", "max")),
                *(f"{function}(({wide}) {{a}})" for function in ("~", negate, "!", "__popcll", "__clz", "__brev")),
            ]
        )

    def _float_template(self, kind):
        common = ["{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * {b}", "{a} * {b} + {c}", "{a} * {b} - {c}", "-{a}"]
        if kind not in FLOATS:
            return self.dice.pick([*common, "__hfma({a}, {b}, {c})", "__hmax({a}, {b})", "__habs({a})"])
        functions = [
            "fma({a}, {b}, {c})",
            "fmin({a}, {b})",
            "fmax({a}, {b})",
            "sqrt(fabs({a}))",
            "floor({a})",
            "rint({a})",
        ]
        return self.dice.pick([*common, *common, "{a} / {b}", "{a} / {b}", *functions])


def cases():
    plans = (
        ("integers", 50, INTEGERS, _straight),
        ("floats", 40, FLOATS, _straight),
        ("mixed", 30, INTEGERS + FLOATS * 3, _straight),
        ("halves", 12, ["f16", "f16", "bf16", "f32"], _straight),
        ("control", 45, INTEGERS + FLOATS, _branching),
        ("arrays", 20, INTEGERS + FLOATS, _with_array),
        ("calls", 25, INTEGERS + FLOATS, _calling),
    )
    for group, count, kinds, plan in plans:
        for number in range(count):
            yield _case(f"programs_{group}_{number}", kinds, plan, debug=number % 10 == 9 and group != "halves")


def _case(name, choices, plan, debug):
    dice = Dice(name)
    kinds = [dice.pick(choices) for _ in range(4)]
    functions, statements = plan(Writer(dice, kinds))
    loads = [f"{kind} v{number} = GET({kind}, {number});" for number, kind in enumerate(kinds)]
    stores = [f"PUT({number}, v{number});" for number in range(len(kinds))]
    body = kernel(name, LANES, [*loads, *statements, *stores])
    source = HEADERS * ("f16" in choices) + PRELUDE + HELPERS + functions + body
    inputs = [values(dice, kind, LANES, edge_percent=15) for kind in kinds]
    rows = [
        Row(f"v{number}", kind, any_nan=True, **FUSION_TOLERANCE if (name, number) in FUSED_DIFFERENTLY else {})
        for number, kind in enumerate(kinds)
    ]
    return Case(name, source, inputs, rows, (2,), (LANES // 2,), options=("-G",) * debug)


def _straight(writer):
    results = [f"{kind} r{number} = {writer.expression(kind, 4)};" for number, kind in enumerate(writer.kinds)]
    return "", results + [f"v{number} = r{number};" for number in range(len(results))]


def _branching(writer):
    return "", [writer.block(2), writer.block(2), writer.assignment(), "done:"]


def _with_array(writer):
    kind, length = writer.dice.pick(writer.kinds), writer.dice.between(3, 12)
    array = f"{kind} array[{length}] = {{{', '.join(writer.expression(kind, 1) for _ in range(length - 1))}}};"
    writer.array = kind, length
    return "", [array, *(writer.assignment() for _ in range(4)), writer.block(1), "done:", writer.assignment(3)]


def _calling(writer):
    dice, kinds = writer.dice, writer.kinds
    parameters = ", ".join(f"{kind} v{number}" for number, kind in enumerate(kinds))
    first, second = kinds[:2]
    functions = f"""
struct Pack {{ {parameters.replace(",", ";")}; }};
__device__ __noinline__ {first} left({parameters}) {{ {writer.block(1)} done: return {writer.expression(first, 2)}; }}
__device__ __noinline__ {first} right({parameters}) {{ return {writer.expression(first, 2)}; }}
__device__ {first} (*table[2])({parameters}) = {{left, right}};
__device__ __noinline__ Pack repack(Pack pack, {second}* extra) {{
    auto [v0, v1, v2, v3] = pack;
    {writer.assignment()} *extra = {writer.expression(second, 1)};
    return {{v0, v1, v2, v3}};
}}
__device__ {second} recurse(u32 depth, {parameters}) {{
    if (depth == 0) return {writer.expression(second, 1)};
    {writer.assignment(1)}
    v1 = recurse(depth - 1, v0, v1, v2, v3);
    if (depth == {dice.between(1, 3)}) v1 = recurse(depth / 2, v0, v1, v2, v3);
    return {writer.expression(second, 2)};
}}
"""
    statements = [
        f"v1 = recurse({writer.expression('u32', 1)} % 4, v0, v1, v2, v3);",
        f"v0 = table[{writer.condition(0)}](v0, v1, v2, v3);",
        f"if ({writer.condition(0)}) {{ Pack pack = repack({{v0, v1, v2, v3}}, &v1); v2 = pack.v2; v3 = pack.v3; }}",
    ]
    writer.callable = [(f"{name}({{}}, v1, {{}}, v3)", first, kinds[::2]) for name in ("left", "right")]
    return functions, [*statements, writer.assignment(), writer.assignment()]
