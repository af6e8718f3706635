# PTX for an older architecture is loaded from a file, and a global keeps its value between launches.
import tempfile

import cupy as cp

SOURCE = '__device__ int calls; extern "C" __global__ void count() { atomicAdd(&calls, 1); }'
program = cp.cuda.nvrtc.createProgram(SOURCE, "count.cu", [], [])
cp.cuda.nvrtc.compileProgram(program, ["-arch=compute_75"])
with tempfile.NamedTemporaryFile(suffix=".ptx", buffering=0) as file:
    file.write(cp.cuda.nvrtc.getPTX(program))
    module = cp.RawModule(path=file.name)
    for _ in range(2):
        module.get_function("count")((1,), (5,), ())
print(cp.ndarray(1, cp.int32, module.get_global("calls")).get().tolist())
