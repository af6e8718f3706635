# An int is read straight after a header of three bytes.
# fix: packet + 3 => packet + 4
import cupy as cp

SOURCE = r"""
extern "C" __global__ void length(const unsigned char* packet, int* out) {
    *out = *(const int*)(packet + 3);  // expect: misaligned
}"""
length = cp.RawKernel(SOURCE, "length")
out = cp.zeros(1, cp.int32)
length((1,), (1,), (cp.arange(16, dtype=cp.uint8), out))
print(out.get().tolist())
