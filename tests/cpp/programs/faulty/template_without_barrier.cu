// undefined: a templated reduction in a namespace has no barrier between its steps.
// fix: /* next step */ => __syncthreads();
#include <cstdio>

namespace stats {
template <class T, int SIZE> __global__ void total(T* out) {
    __shared__ T part[SIZE];
    part[threadIdx.x] = threadIdx.x;
    __syncthreads();
    for (int gap = SIZE / 2; gap; gap /= 2) {
        if (threadIdx.x < gap) part[threadIdx.x] += part[threadIdx.x + gap];  // expect: race, naming part
        /* next step */
    }
    if (!threadIdx.x) *out = part[0];
}
}

int main() {
    double *d_out, out;
    cudaMalloc(&d_out, sizeof out);
    stats::total<double, 256><<<1, 256>>>(d_out);
    cudaMemcpy(&out, d_out, sizeof out, cudaMemcpyDeviceToHost);
    printf("%g\n", out);
    cudaFree(d_out);
}
