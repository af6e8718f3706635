// On the host, a __device__ array's name stands for a placeholder in host memory.
#include <cstdio>

__device__ int histogram[8];

__global__ void clear(int* bins) {
    bins[threadIdx.x] = 0;  // expect: host-pointer, naming histogram
}

int main() {
    clear<<<1, 8>>>(histogram);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
