# Kernels that a macro writes, a struct template, an enum and macros with short names.
import cupy as cp

source = r"""
#define N 4
#define T float
template <class V> struct Pair { V first, second; };
enum Mode { FIRST, SECOND };
#define PICK(name, V) extern "C" __global__ void name(const Pair<V>* pairs, Mode mode, V* out) { \
    out[threadIdx.x] = mode == FIRST ? pairs[threadIdx.x].first : pairs[threadIdx.x].second; }
PICK(pick_int, int)
PICK(pick_float, T)
#if 0
extern "C" __global__ void retired(int* x) {}
#endif
"""
module = cp.RawModule(code=source)
for name, dtype in (("pick_int", cp.int32), ("pick_float", cp.float32)):
    out = cp.empty(4, dtype)
    module.get_function(name)((1,), (4,), (cp.arange(8, dtype=dtype), 1, out))
    print(out.get().tolist())
