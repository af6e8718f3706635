# The binary holds machine code for another architecture.
# fix: arch="121" => arch=None
import tempfile
from pathlib import Path

import cupy as cp

SOURCE = 'extern "C" __global__ void fill(int* x) { x[threadIdx.x] = 1; }'
x = cp.zeros(2, cp.int32)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "fill.cubin")
    path.write_bytes(cp.cuda.compiler.compile_using_nvrtc(SOURCE, arch="121")[0])
    cp.RawModule(path=str(path)).get_function("fill")((1,), (2,), (x,))  # expect: compile-error
print(x.get().tolist())
