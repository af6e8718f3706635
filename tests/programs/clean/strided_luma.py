# Padded rows, fixed-point weights, a 2-D launch, and a struct passed by value.
import cupy as cp
import numpy as np

SOURCE = r"""
struct Shape { int width, height, pitch; };
extern "C" __global__ void luma(const unsigned char* argb, unsigned char* out, Shape s) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= s.width || y >= s.height) return;
    const unsigned char* p = argb + y * s.pitch + 4 * x;
    out[y * s.width + x] = min(255, (p[1] * 19595 + p[2] * 38470 + p[3] * 7471) >> 16);
}"""
luma = cp.RawKernel(SOURCE, "luma")
shape = np.array([(19, 11, 96)], dtype=[("width", "i4"), ("height", "i4"), ("pitch", "i4")])
argb = cp.asarray((np.arange(11 * 96) * 37 % 256).astype(np.uint8))
out = cp.empty((11, 19), cp.uint8)
luma((3, 2), (8, 8), (argb, out, shape))
print(out.get()[::5].tolist())
