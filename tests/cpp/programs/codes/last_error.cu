// Which calls set the last error, and which clear it.
#include <cstdio>
#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

int main() {
    void* p;
    SHOW(cudaGetLastError());
    SHOW(cudaSetDevice(9));
    SHOW(cudaMalloc(&p, 16));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaFree(p));
    SHOW(cudaMalloc(&p, size_t(1) << 50));
    printf("%d\n", p == nullptr);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&p, 0));
    printf("%d\n", p == nullptr);
    SHOW(cudaMalloc(nullptr, 16));
    SHOW(cudaFree(nullptr));
    for (int code : {0, 1, 2, 9, 35, 700, 12345}) printf("%s: %s\n", cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
}
