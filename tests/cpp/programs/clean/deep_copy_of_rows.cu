// A table of rows is built from the leaves up, from a vector of vectors and an array of variable length.
#include <cstdio>
#include <vector>

struct Row { char flag; double* values; int length; };

__global__ void totals(Row* rows, double* out) {
    double sum = 0;
    for (int k = 0; k < rows[threadIdx.x].length; k++) sum += rows[threadIdx.x].values[k];
    out[threadIdx.x] = sum;
}

int main(int argc, char**) {
    std::vector<std::vector<double>> data = {{1}, {2, 3}, {4, 5, 6}};
    int n = 2 + argc;
    Row rows[n], *d_rows;
    double sums[n], *d_sums;
    for (int r = 0; r < n; r++) {
        rows[r].length = data[r].size();
        cudaMalloc(&rows[r].values, rows[r].length * sizeof(double));
        cudaMemcpy(rows[r].values, data[r].data(), rows[r].length * sizeof(double), cudaMemcpyHostToDevice);
    }
    cudaMalloc(&d_rows, sizeof rows), cudaMalloc(&d_sums, sizeof sums);
    cudaMemcpy(d_rows, rows, sizeof rows, cudaMemcpyHostToDevice);
    totals<<<1, n>>>(d_rows, d_sums);
    cudaMemcpy(sums, d_sums, sizeof sums, cudaMemcpyDeviceToHost);
    printf("%g %g %g\n", sums[0], sums[1], sums[2]);
    for (int r = 0; r < n; r++) cudaFree(rows[r].values);
    cudaFree(d_rows), cudaFree(d_sums);
}
