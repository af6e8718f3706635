# The source is an f-string, and one name in it is misspelt.
# fix: threadidx.x => threadIdx.x
import cupy as cp

VALUE = 7
source = f"""
extern "C" __global__ void fill(int* x) {{
    int value = {VALUE};
    x[threadidx.x] = value * {VALUE};  // expect: compile-error
}}"""
x = cp.zeros(2, cp.int32)
cp.RawKernel(source, "fill")((1,), (2,), (x,))
print(x.get().tolist())
