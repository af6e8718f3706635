// undefined: the address of the vector is copied from, and not that of its elements.
#include <cstdio>
#include <vector>

int main() {
    std::vector<float> weights(100, 1);
    float* d_weights;
    cudaMalloc(&d_weights, 400);
    cudaMemcpy(d_weights, &weights, 400, cudaMemcpyHostToDevice);  // expect: out-of-bounds, naming weights
    cudaFree(d_weights);
}
