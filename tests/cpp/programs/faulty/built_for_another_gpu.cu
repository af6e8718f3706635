// options: -gencode arch=compute_75,code=sm_75
#include <cstdio>

__global__ void one(int* x) { *x = 1; }

int main() {
    int x = 0, *d_x;
    cudaMalloc(&d_x, 4), cudaMemset(d_x, 0, 4);
    one<<<1, 1>>>(d_x);  // expect: compile-error
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
    cudaMemcpy(&x, d_x, 4, cudaMemcpyDeviceToHost);
    printf("%d\n", x);
    cudaFree(d_x);
}
