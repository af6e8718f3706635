# The bins are counted up from whatever was in the memory.
# fix: cp.empty => cp.zeros
import cupy as cp

SOURCE = r"""
extern "C" __global__ void histogram(const unsigned char* pixels, unsigned* bins) {
    atomicAdd(&bins[pixels[threadIdx.x] / 64], 1);  // expect: uninitialized-read
}"""
histogram = cp.RawKernel(SOURCE, "histogram")
bins = cp.empty(4, cp.uint32)
histogram((1,), (256,), (cp.arange(256, dtype=cp.uint8), bins))
print(bins.get().tolist())
