// undefined: sizeof gives the pointer's size, so only two of the values are copied.
#include <cstdio>

__global__ void positive(const int* x, int* count) {
    if (x[threadIdx.x] > 0) atomicAdd(count, 1);  // expect: uninitialized-read, naming d_x
}

int main() {
    int *x = new int[16](), *d_x, *d_count;
    cudaMalloc(&d_x, 64), cudaMalloc(&d_count, 4), cudaMemset(d_count, 0, 4);
    cudaMemcpy(d_x, x, sizeof x, cudaMemcpyHostToDevice);
    positive<<<1, 16>>>(d_x, d_count);
    cudaFree(d_x), cudaFree(d_count);
}
