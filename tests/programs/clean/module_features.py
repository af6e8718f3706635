# Templates, constant memory, a local array, recursion and printf.
import cupy as cp

SOURCE = r"""
__constant__ int weights[3];
__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
template <typename T> __global__ void blend(T* x) {
    T terms[8];
    for (int k = 0; k < 8; k++) terms[k] = x[threadIdx.x] * k;
    x[threadIdx.x] = terms[weights[threadIdx.x % 3]] + fib(threadIdx.x);
    if (threadIdx.x == 5) printf("thread %d has %.1f\n", threadIdx.x, (double)x[5]);
}"""
module = cp.RawModule(code=SOURCE, name_expressions=["blend<double>"])
cp.ndarray((3,), cp.int32, module.get_global("weights"))[...] = cp.asarray([1, 4, 7], dtype=cp.int32)
x = cp.arange(8, dtype=cp.float64)
module.get_function("blend<double>")((1,), (8,), (x,))
cp.cuda.Device().synchronize()
print(x.get().tolist())
