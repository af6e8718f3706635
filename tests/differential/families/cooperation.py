"""Random kernels whose threads work together: through memory, atomics, warp operations and cooperative groups.

Each is a few random steps that write one row each. No result depends on the order in which threads run.
"""

import math
from dataclasses import dataclass

from tests.differential.case import PRELUDE, Case, Row, kernel
from tests.differential.seeded import Dice, values

GRIDS = [(1,), (2,), (3,), (1, 2), (2, 1, 2)]
BLOCKS = [(32,), (64,), (128,), (16, 4), (8, 4, 2), (4, 32)]
KINDS = ["u8", "s16", "s32", "u32", "u64", "f32", "f64"]
GROUP_HEADERS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
"""
TABLES = """
struct Record { u8 tag; f64 weight; s16 pair[3]; const s32* link; };
__device__ s32 primes[6] = {2, 3, 5, -7, 11};
__constant__ f32 weights[2][3] = {{0.5f, -1.25f}, {3e-40f, 7, 1e30f}};
__device__ Record records[2] = {{1, 2.5, {-3, 4, 5}, primes + 3}, {200, -0.0, {6}, primes}};
__device__ const char* names[2] = {"alpha", "omega"};
__device__ __noinline__ u32 read_through(const u32* anywhere) { return *anywhere; }
"""


@dataclass
class Step:
    """What a step's author knows. In its code, x and y are random words, and `t` is the thread within its block."""

    dice: Dice
    row: int
    threads: int

    def get(self, kind):
        return f"GET({kind}, {2 + KINDS.index(kind)})"

    def put(self, value):
        return f"PUT({self.row}, {value});"

    def permuted(self):
        return f"(t * {2 * self.dice.below(16) + 1} + {self.dice.below(32)}) % {self.threads}"


def _exchange(step):
    kind = step.dice.pick(KINDS)
    array = step.dice.pick([f"__shared__ {kind} s[{step.threads}];", f"{kind}* s = ({kind}*) dynamic;"])
    return f"""{array} s[{step.permuted()}] = {step.get(kind)}; __syncthreads();
    {step.put("s[x % THREADS]")} __syncthreads();"""


def _tree_reduction(step):
    kind, combine = step.dice.pick([("u32", "a + b"), ("u64", "a ^ b * 3"), ("s16", "max(a, b)"), ("f32", "a + b")])
    return f"""__shared__ {kind} s[{step.threads}]; s[t] = {step.get(kind)}; __syncthreads();
    for (u32 half = THREADS / 2; half; half /= 2) {{
        if (t < half) {{ {kind} a = s[t], b = s[t + half]; s[t] = {combine}; }}
        __syncthreads();
    }} {step.put("s[t]")}"""


def _scan(step):
    return f"""__shared__ u32 s[2][{step.threads}]; u32 side = 0; s[0][t] = x; __syncthreads();
    for (u32 gap = 1; gap < THREADS; gap *= 2, side ^= 1) {{
        s[side ^ 1][t] = s[side][t] + (t >= gap ? s[side][t - gap] : 0); __syncthreads();
    }} {step.put("s[side][t]")}"""


def _counting_barrier(step):
    result = (
        f"__syncthreads_{step.dice.pick('count and or')}(x % {step.dice.pick([2, 97])} {step.dice.pick('== !=')} 1)"
    )
    return step.put(f"(u32) {result}" if "count" in result else f"{result} != 0")


def _vector_access(step):
    vector, part = step.dice.pick([("uint4", "w"), ("float4", "z"), ("short4", "y"), ("char4", "w"), ("double2", "y")])
    load = step.dice.pick(["*", "__ldg", "__ldcg"])
    return f"""__shared__ {vector} s[{step.threads}]; s[t] = {load}((const {vector}*) in + x % lanes); __syncthreads();
    {vector} v = s[{step.permuted()}]; {step.put(f"word(v.x) * 3 + word(v.{part})")}"""


def _bytes_of_words(step):
    kind = step.dice.pick("s8 u8 s16 u16")
    return f"""u64 local[2] = {{{step.get("u64")}, y}}; ((u8*) local)[y % 16] = x; {kind} part;
    memcpy(&part, (char*) local + x % 15, sizeof part); {step.put("(s64) part + (local[y & 1] >> 2)")}"""


def _static_table(step):
    reads = ["primes[x % 6]", "weights[x % 2][y % 3]", "*records[x % 2].link", "records[x % 2].pair[y % 3] + 0"]
    return step.put(step.dice.pick([*reads, "records[y % 2].weight", "names[x % 2][y % 6]"]))


def _generic_pointer(step):
    result = "read_through(p) + __isShared(p) + 2 * __isGlobal(p) + 4 * __isLocal(p)"
    return f"""__shared__ u32 s[{step.threads}]; s[t] = y; u32 own = ~x; __syncthreads();
    const u32* places[] = {{&own, s + {step.permuted()}, (const u32*) in + i, (const u32*) primes + 1}};
    const u32* p = places[x % 4]; {step.put(result)}"""


def _jump_table(step):
    """The compiler makes one from `switch` only when it sees fit, so this one is written out."""
    arms = range(step.dice.between(2, 6))
    code = " ".join(f"arm{n}: mad.lo.u32 %0, %0, 3, {n}; {step.dice.pick(['bra end;', ''])}" for n in arms)
    table = f"table: .branchtargets {', '.join(f'arm{n}' for n in arms)}; brx.idx %1, table;"
    return f"""u32 r = y; asm volatile("{{ {table} {code} end: }}" : "+r"(r) : "r"(x % {len(arms)})); {step.put("r")}"""


def _contended_atomic(step):
    """The order is open, so the operation is commutative and only the totals are kept."""
    dice = step.dice
    choices = [(name, kind) for name in ("Min", "Max") for kind in ("s32", "u32", "s64", "u64")]
    choices += [(name, kind) for name in ("Add", "Add", "Or", "Xor") for kind in ("u32", "u64")]
    name, kind = dice.pick([*choices, ("Sub", "u32"), ("Inc", "u32"), ("Dec", "u32"), ("Add", "f32"), ("Add", "f64")])
    value = "11" if name in ("Inc", "Dec") else "y % 64" if kind[0] == "f" else f"GET({kind}, 1)"
    update = f"atomic{name}(({kind}*) (bins + x % {dice.pick([1, 3, 17])}), ({kind}) ({value}));"
    if dice.below(2):
        return f"u64* bins = out + {step.row} * lanes; if (y % 5) {update}"
    return f"""__shared__ u64 bins[{step.threads}]; bins[t] = 0; __syncthreads();
    {update} __syncthreads(); {step.put("bins[t]")}"""


def _private_atomic(step):
    """Each thread has its own word, so the value that comes back is fixed too."""
    dice = step.dice
    name, kind = dice.pick(
        [
            ("Exch", "u32"),
            ("Exch", "u64"),
            ("And", "u32"),
            ("Inc", "u32"),
            ("Dec", "u32"),
            ("Min", "s32"),
            ("Add", "f32"),
        ]
    )
    slot = dice.pick(
        [
            f"{kind}* p = ({kind}*) &out[{step.row} * lanes + i];",
            f"__shared__ {kind} s[{step.threads}]; {kind}* p = s + t;",
        ]
    )
    second = "__uint_as_float(x)" if kind == "f32" else f"({kind}) y"
    return f"""{slot} *p = {step.get(kind)}; {kind} old = atomic{name}{dice.pick(["", "_block"])}(p, {second});
    u64 both = word(old) * 7 + word(*p); {step.put("both")}"""


def _compare_and_swap(step):
    kind = step.dice.pick("u16 u32 u64")
    return f"""if (t % 8 == {step.dice.below(8)}) {{
        {kind}* p = ({kind}*) (out + {step.row} * lanes + x % 5); {kind} seen = 0, assumed;
        do {{ assumed = seen; seen = atomicCAS(p, assumed, ({kind}) (assumed + y)); }} while (seen != assumed);
    }}"""


def _shuffle(step):
    dice = step.dice
    name, argument = dice.pick([("", "x % 64"), ("", "5"), ("_up", "y % 9"), ("_down", "3"), ("_xor", "y % 32")])
    value = step.get(dice.pick("s32 u64 f32 f64"))
    return step.put(f"__shfl{name}_sync(~0u, {value}, {argument}, {dice.pick('2 8 16 32 32')})")


def _warp_sum(step):
    name = step.dice.pick("down xor up")
    return f"u32 sum = x; for (int gap = 16; gap; gap /= 2) sum += __shfl_{name}_sync(~0u, sum, gap); {step.put('sum')}"


def _masked_collective(step):
    call = step.dice.pick(
        [
            *(f"(u32) __{name}_sync(mask, y % 7)" for name in ("ballot", "all", "any", "uni", "match_any")),
            *(f"__reduce_{name}_sync(mask, y)" for name in ("add", "min", "max", "and", "or", "xor")),
            "__reduce_min_sync(mask, (s32) y)",
            "__match_any_sync(mask, (u64) (y % 3) << 40)",
            "__match_all_sync(mask, t / 48, &same)",
            "__shfl_sync(mask, y, __ffs(mask) - 1)",
        ]
    )
    return f"""int same = 0; bool in_group = x % {step.dice.between(2, 5)}; u32 mask = __ballot_sync(~0u, in_group);
    if (in_group) {{ auto result = {call}; {step.put("result + 2 * same")} }}"""


def _warp_exchange(step):
    return f"""__shared__ u32 s[{step.threads}]; s[t] = x; __syncwarp(); u32 other = s[t ^ {step.dice.between(1, 31)}];
    u32 lane, below; asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below));
    {step.put("other + lane + below")}"""


def _tile(step):
    call = step.dice.pick(
        [
            *(f"tile.{method}" for method in ("shfl(x, 1)", "shfl_down(x, 1)", "shfl_up(x, 2)", "shfl_xor(x, 3)")),
            *(f"tile.{method}" for method in ("ballot(x & 1)", "any(x % 9 == 0)", "all(x % 9)", "match_any(x % 3)")),
            "tile.thread_rank() + 100 * tile.meta_group_rank() + 10000 * tile.meta_group_size()",
            *(f"cg::reduce(tile, x, cg::{name}<u32>())" for name in ("plus", "less", "bit_xor")),
            "cg::reduce(tile, (f32) (x % 99), cg::plus<f32>())",
            "cg::inclusive_scan(tile, x)",
            "cg::exclusive_scan(tile, x)",
        ]
    )
    return f"auto tile = cg::tiled_partition<{step.dice.pick('4 8 16 32')}>(cg::this_thread_block()); {step.put(call)}"


def _partition(step):
    group = step.dice.pick(["binary_partition(warp, x % 3 == 0)", "labeled_partition(warp, x % 3)"])
    call = step.dice.pick(["group.size() * 100 + group.thread_rank()", "group.shfl(y, 0)", "group.ballot(y & 1)"])
    return f"auto warp = cg::tiled_partition<32>(cg::this_thread_block()); auto group = cg::{group}; {step.put(call)}"


def _block_group(step):
    return f"""auto block = cg::this_thread_block(); __shared__ u32 s[{step.threads}]; s[block.thread_rank()] = x;
    block.sync(); {step.put(f"s[{step.permuted()}] + block.size() + block.group_index().x")}"""


def cases():
    memory = [_exchange, _tree_reduction, _scan, _counting_barrier, _vector_access, _bytes_of_words, _static_table]
    plans = (
        ("memory", 26, [*memory, _static_table, _generic_pointer, _jump_table]),
        ("atomics", 22, [_contended_atomic] * 4 + [_private_atomic] * 3 + [_compare_and_swap]),
        ("warps", 22, [_shuffle] * 3 + [_masked_collective] * 4 + [_warp_sum, _warp_exchange]),
    )
    for group, count, steps in plans:
        for number in range(count):
            code, details = _kernel(f"cooperation_{group}_{number}", steps)
            yield Case(source=PRELUDE + TABLES + code, options=("-G",) * (number % 10 == 9), **details)
    kernels = [_kernel(f"cooperation_groups_{n}", [_tile] * 4 + [_partition, _block_group]) for n in range(12)]
    source = GROUP_HEADERS + PRELUDE + "".join(code for code, _ in kernels)
    for _, details in kernels:
        yield Case(source=source, **details)


def _kernel(name, steps):
    dice = Dice(name)
    grid, block = dice.pick(GRIDS), dice.pick(BLOCKS)
    threads, chosen = math.prod(block), [dice.pick(steps) for _ in range(4)]
    lanes = threads * math.prod(grid)
    statements = ["extern __shared__ u64 dynamic[]; const u32 t = THREAD, x = GET(u32, 0), y = GET(u32, 1);"]
    statements += [f"{{ {write(Step(dice, row, threads))} }}" for row, write in enumerate(chosen)]
    inputs = [dice.words(lanes), dice.words(lanes), *(values(dice, kind, lanes, edge_percent=10) for kind in KINDS)]
    rows = [Row(write.__name__.strip("_")) for write in chosen]
    details = {"name": name, "inputs": inputs, "rows": rows, "grid": grid, "block": block, "shared_bytes": 8 * threads}
    return kernel(name, lanes, statements), details
