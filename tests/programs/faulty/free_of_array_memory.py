# CuPy frees an array's memory itself.
# fix: runtime.free(x.data.ptr) => del x
import cupy as cp
from cupy.cuda import runtime

x = cp.zeros(4, cp.int32)
runtime.free(x.data.ptr)  # expect: invalid-free
print("freed")
