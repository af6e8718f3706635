# Each thread reads the element that its neighbour writes.
# fix: (x, x) => (x.copy(), x)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void shift(const int* from, int* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 127) to[i] = from[i + 1];  // expect: race
}"""
shift = cp.RawKernel(SOURCE, "shift")
x = cp.arange(128, dtype=cp.int32)
shift((2,), (64,), (x, x))
print(x.get()[::32].tolist())
