// undefined: the vector has moved since its address was taken.
#include <vector>

int main() {
    std::vector<int> values(4, 1);
    int *start = values.data(), *d_values;
    values.resize(1000);
    cudaMalloc(&d_values, 16);
    cudaMemcpy(d_values, start, 16, cudaMemcpyHostToDevice);  // expect: use-after-free
    cudaFree(d_values);
}
