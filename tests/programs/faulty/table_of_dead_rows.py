# The function returns the table, and the rows die with its local variables.
# fix: return table, None => return table, rows
import cupy as cp

SOURCE = r"""
extern "C" __global__ void firsts(const float** table, float* out) {
    out[threadIdx.x] = table[threadIdx.x][0];  // expect: use-after-free
}"""
firsts = cp.RawKernel(SOURCE, "firsts")


def build():
    rows = [cp.full(8, index, cp.float32) for index in range(3)]
    table = cp.asarray([row.data.ptr for row in rows], dtype=cp.uint64)
    return table, None


table, kept = build()
out = cp.zeros(3, cp.float32)
firsts((1,), (3,), (table, out))
print(out.get().tolist())
