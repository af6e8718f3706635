# Each thread keeps about a hundred values in registers, and 1,024 such threads do not fit in one block.
# fix: threads = 1024 => threads = 256
import cupy as cp
import numpy as np

stir = cp.RawKernel(
    r"""
extern "C" __global__ void stir(unsigned* x, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned held[96];
    #pragma unroll
    for (int k = 0; k < 96; k++) held[k] = x[k * 1024 + i];
    #pragma unroll 1
    for (int r = 0; r < rounds; r++) {
        #pragma unroll
        for (int k = 0; k < 96; k++) held[k] = held[k] * 3 + held[(k + 1) % 96];
    }
    #pragma unroll
    for (int k = 0; k < 96; k++) x[k * 1024 + i] = held[k];
}""",
    "stir",
)
threads = 1024
x = cp.arange(96 * 1024, dtype=cp.uint32)
stir((1024 // threads,), (threads,), (x, np.int32(2)))  # expect: launch-config
print(int(x.sum()))
