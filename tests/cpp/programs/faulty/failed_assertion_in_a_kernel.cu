// A kernel's assert stops it, and the program exits with the error.
#include <cassert>
#include <cstdio>

__global__ void below(int n) {
    assert(threadIdx.x < n);  // expect: crash
}

int main() {
    below<<<1, 4>>>(3);
    cudaError_t status = cudaDeviceSynchronize();
    printf("%s\n", cudaGetErrorName(status));
    return status ? 2 : 0;
}
