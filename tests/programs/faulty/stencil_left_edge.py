# Thread 0 reads the element before the first. The source is built from adjacent strings.
# fix: i >= 0 => i >= 1
import cupy as cp

source = (
    'extern "C" __global__ void step(const int* x, int* out) {\n'
    "    int i = threadIdx.x;\n"
    "    if (i >= 0)\n"
    "        out[i] = x[i] - x[i - 1];  // expect: out-of-bounds\n"
    "}\n"
)
x = cp.arange(8, dtype=cp.int32) ** 2
out = cp.zeros(8, cp.int32)
cp.RawKernel(source, "step")((1,), (8,), (x, out))
print(out.get().tolist())
