# Plain float arrays read as float4 and as a struct of floats, and complex numbers as float2.
import cupy as cp

SOURCE = r"""
struct Point { float x, y, z; };
extern "C" __global__ void sums(const float4* quads, const Point* points, const float2* waves, float* out) {
    int i = threadIdx.x;
    out[i] = quads[i].x + quads[i].w + points[i].z + waves[i].y;
}"""
sums = cp.RawKernel(SOURCE, "sums")
quads = cp.arange(8, dtype=cp.float32)
points = cp.arange(6, dtype=cp.float32).reshape(2, 3)
out = cp.empty(2, cp.float32)
sums((1,), (2,), (quads, points, cp.asarray([1 + 2j, 3 + 4j], dtype=cp.complex64), out))
print(out.get().tolist())
