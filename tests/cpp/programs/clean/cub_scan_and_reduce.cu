// CUB's device-wide and block-wide algorithms.
#include <cstdio>
#include <cub/block/block_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <vector>

__global__ void block_total(const int* x, int* total) {
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage room;
    int sum = Reduce(room).Sum(x[threadIdx.x]);
    if (!threadIdx.x) *total = sum;
}

int main() {
    const int n = 20000;
    std::vector<int> values(n);
    for (int i = 0; i < n; i++) values[i] = i % 7;
    int *d_in, *d_out;
    cudaMalloc(&d_in, n * sizeof(int)), cudaMalloc(&d_out, n * sizeof(int));
    cudaMemcpy(d_in, values.data(), n * sizeof(int), cudaMemcpyHostToDevice);
    void* d_room = nullptr;
    size_t bytes = 0;
    cub::DeviceScan::InclusiveSum(d_room, bytes, d_in, d_out, n);
    cudaMalloc(&d_room, bytes);
    cub::DeviceScan::InclusiveSum(d_room, bytes, d_in, d_out, n);
    block_total<<<1, 128>>>(d_in, d_out);
    cudaMemcpy(values.data(), d_out, n * sizeof(int), cudaMemcpyDeviceToHost);
    printf("%d %d\n", values[0], values[n - 1]);
    cudaFree(d_in), cudaFree(d_out), cudaFree(d_room);
}
