// The helper allocates into its own copy of the pointer.
#include <cstdio>

void make(float* buffer, int n) { cudaMalloc(&buffer, n * sizeof(float)); }  // expect: leak, naming buffer

__global__ void ones(float* x) {
    x[threadIdx.x] = 1;  // expect: invalid-pointer
}

int main() {
    float* d_x = nullptr;
    make(d_x, 32);
    ones<<<1, 32>>>(d_x);
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
