// After a kernel's fault, which calls fail.
#include <cstdio>
#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

__global__ void poke(int* x) { *x = 1; }

int main() {
    int x, *d_x, *d_y;
    cudaEvent_t event;
    cudaStream_t stream;
    cudaDeviceProp properties;
    cudaMalloc(&d_x, 4), cudaEventCreate(&event), cudaStreamCreate(&stream);
    poke<<<1, 1>>>(nullptr);
    SHOW(cudaGetLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaMalloc(&d_y, 4));
    SHOW(cudaMemcpy(&x, d_x, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemset(d_x, 0, 4));
    SHOW(cudaGetDevice(&x));
    SHOW(cudaSetDevice(0));
    SHOW(cudaGetDeviceProperties(&properties, 0));
    SHOW(cudaEventRecord(event));
    SHOW(cudaEventDestroy(event));
    SHOW(cudaStreamDestroy(stream));
    SHOW(cudaFree(d_x));
    SHOW(cudaGetLastError());
    poke<<<1, 1>>>(d_x);
    SHOW(cudaGetLastError());
}
