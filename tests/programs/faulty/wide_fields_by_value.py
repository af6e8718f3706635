# NumPy's plain `int` makes each field twice as wide as the struct's.
# fix: FIELD = int => FIELD = np.int32
import cupy as cp
import numpy as np

SOURCE = r"""
struct Shape { int width, height; };
extern "C" __global__ void area(Shape shape, int* out) { *out = shape.width * shape.height; }"""
area = cp.RawKernel(SOURCE, "area")
FIELD = int
shape = np.array([(3, 4)], [("width", FIELD), ("height", FIELD)])
out = cp.zeros(1, cp.int32)
area((1,), (1,), (shape, out))  # expect: layout-mismatch
print(out.get().tolist())
