// options: --extended-lambda -O3 -std=c++17 -DFACTOR=7
#include <cstdio>

template <class F> __global__ void each(int n, F body) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) body(i);
}

int main() {
    long* d_x;
    cudaMalloc(&d_x, 1000 * sizeof(long));
    each<<<3, 64>>>(1000, [=] __device__(int i) { d_x[i] = FACTOR * i; });
    long last;
    cudaMemcpy(&last, d_x + 999, sizeof last, cudaMemcpyDeviceToHost);
    printf("%ld\n", last);
    cudaFree(d_x);
}
