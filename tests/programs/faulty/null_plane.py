# One slot of the table was never filled in.
# fix: range(2) => range(3)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void clear(int** planes) {
    planes[blockIdx.x][threadIdx.x] = 5;  // expect: invalid-pointer
}"""
clear = cp.RawKernel(SOURCE, "clear")
planes = [cp.zeros(4, cp.int32) for _ in range(3)]
table = cp.zeros(3, cp.uint64)
for index in range(2):
    table[index] = planes[index].data.ptr
clear((3,), (4,), (table,))
print([plane.get().tolist() for plane in planes])
