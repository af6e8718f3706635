// undefined: the array has fewer elements than the copy takes.
#include <cstdio>

static short samples[50];

int main() {
    short* d_samples;
    cudaMalloc(&d_samples, 200);
    cudaMemcpy(d_samples, samples, 200, cudaMemcpyHostToDevice);  // expect: out-of-bounds, naming samples
    cudaFree(d_samples);
}
