# A cropped view, passed with its row stride, and read through a byte pointer.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void crop(const char* image, int pitch, int* out) {
    out[threadIdx.y * 3 + threadIdx.x] = ((const int*)(image + threadIdx.y * pitch))[threadIdx.x];
}"""
crop = cp.RawKernel(SOURCE, "crop")
view = cp.arange(40, dtype=cp.int32).reshape(5, 8)[1:3, 2:5]
out = cp.empty((2, 3), cp.int32)
crop((1,), (3, 2), (view, view.strides[0], out))
print(out.get().tolist())
