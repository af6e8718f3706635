// options: --default-stream per-thread
#include <cstdio>

__device__ int table[4] = {1, 2, 3, 4};
__global__ void twice(int* x) { x[threadIdx.x] *= 2; }

int main() {
    int *d_table, x[4], nine = 9;
    size_t size;
    cudaGetSymbolAddress((void**)&d_table, table), cudaGetSymbolSize(&size, table);
    cudaMemcpyToSymbolAsync(table, &nine, 4, 8, cudaMemcpyHostToDevice);
    twice<<<1, 4>>>(d_table);
    cudaStreamSynchronize(0);
    cudaMemcpy(x, d_table, size, cudaMemcpyDeviceToHost);
    printf("%d %d %d %zu\n", x[0], x[2], x[3], size);
}
