# One thread for each pixel of a 5000 x 5000 picture.
import cupy as cp
import numpy as np

checker = cp.RawKernel(
    r"""
extern "C" __global__ void checker(unsigned char* picture, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < side && y < side) picture[y * side + x] = (x + y) & 1;
}""",
    "checker",
)
picture = cp.zeros((5000, 5000), cp.uint8)
checker((157, 157), (32, 32), (picture, np.int32(5000)))
print(int(picture.sum()))
