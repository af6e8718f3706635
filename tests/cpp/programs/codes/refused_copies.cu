// Copies, fills and frees that CUDA refuses, and some that it lets through.
#include <cstdio>
#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

__constant__ int table[4];

int main() {
    int x[64] = {}, y[64], *d_x, *pinned, *address;
    cudaMalloc(&d_x, 64), cudaMallocHost(&pinned, 64);
    SHOW(cudaMemcpy(d_x, x, 65, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(x, d_x, 64, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(d_x, x, 64, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(d_x, x, 64, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(y, x, 64, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(d_x, x, 64, cudaMemcpyKind(9)));
    SHOW(cudaMemcpy(nullptr, x, 64, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(d_x, 8, x, 16, 16, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(x, 0, 64));
    SHOW(cudaMemset(d_x, 0, 65));
    SHOW(cudaMemset2D(d_x, 8, 0, 16, 2));
    SHOW(cudaMemcpyToSymbol(table, x, 20));
    SHOW(cudaMemcpyToSymbol(table, x, 8, 12));
    SHOW(cudaMemcpyToSymbol("table", x, 16));
    SHOW(cudaMemcpyToSymbol(x, x, 16));
    SHOW(cudaMemcpyToSymbol(table, x, 16, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(table, x, 16, cudaMemcpyHostToDevice));
    SHOW(cudaHostGetDevicePointer(&address, x, 0));
    SHOW(cudaGetSymbolAddress((void**)&address, table));
    SHOW(cudaFree(address));
    SHOW(cudaFree(x));
    SHOW(cudaFree(d_x + 1));
    SHOW(cudaFreeHost(d_x));
    SHOW(cudaFreeHost(x));
    SHOW(cudaFree(pinned));
    SHOW(cudaFree(d_x));
    SHOW(cudaFree(d_x));
}
