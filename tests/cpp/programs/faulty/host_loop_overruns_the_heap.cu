// undefined: host code writes far past its array, after a kernel's fault has been found.
#include <cstdlib>

__global__ void count(int* total) { *total += 1; }  // expect: race, naming d_total

int main() {
    int *d_total, *values = (int*)malloc(100);  // expect: out-of-bounds, naming values
    cudaMalloc(&d_total, 4), cudaMemset(d_total, 0, 4);
    count<<<1, 64>>>(d_total);
    for (long i = 0; i < 100000000; i++) values[i] = -1;  // expect: crash
}
