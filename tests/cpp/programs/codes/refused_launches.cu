// Each way to get a launch's sizes wrong.
#include <cstdio>
#define SHOW(...) __VA_ARGS__; printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError()))

__global__ void nothing() {}
__global__ void __launch_bounds__(64) small() {}
void on_host() {}

int main() {
    SHOW(nothing<<<0, 1>>>());
    SHOW(nothing<<<1, 0>>>());
    SHOW(nothing<<<1, 1025>>>());
    SHOW(nothing<<<1, dim3(33, 32)>>>());
    SHOW(nothing<<<1, dim3(1, 1, 65)>>>());
    SHOW(nothing<<<dim3(1, 65536), 1>>>());
    SHOW(nothing<<<-1, 1>>>());
    SHOW(nothing<<<1, 1, 50000>>>());
    SHOW(small<<<1, 128>>>());
    SHOW(cudaLaunchKernel((void*)on_host, 1, 1, nullptr));
    SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, nullptr));
    SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(nothing<<<1, 1>>>());
    SHOW(cudaDeviceSynchronize());
}
