// options: -arch=sm_120
#include <cstdio>

__global__ void nothing() {}

int main() {
    nothing<<<1, 1>>>();  // expect: compile-error
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}
