// The last block runs past the end, which the GPU lets pass.
#include <cstdio>

__global__ void ramp(float* x, int n) {
    x[blockIdx.x * blockDim.x + threadIdx.x] = n;  // expect: out-of-bounds, naming d_ramp
}

float* make(int n) {
    float* made;
    cudaMalloc(&made, n * sizeof(float));
    return made;
}

int main() {
    float* d_ramp = make(100);
    ramp<<<2, 64>>>(d_ramp, 100);
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
    cudaFree(d_ramp);
}
