// cudaLaunchKernel, cudaLaunchKernelEx and a cooperative launch.
#include <cooperative_groups.h>
#include <cstdio>

__global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }

__global__ void pass_on(int* x) {
    int mine = x[blockIdx.x] + blockIdx.x;
    cooperative_groups::this_grid().sync();
    x[(blockIdx.x + 1) % 4] = mine;
}

int main() {
    int *d_x, x[4], amount = 3;
    cudaMalloc(&d_x, sizeof x);
    cudaMemset(d_x, 0, sizeof x);
    void* arguments[] = {&d_x, &amount};
    cudaLaunchKernel((void*)add, dim3(1), dim3(4), arguments);
    cudaLaunchConfig_t configuration = {};
    configuration.gridDim = 1, configuration.blockDim = 4;
    cudaLaunchKernelEx(&configuration, add, d_x, 10);
    cudaLaunchCooperativeKernel((void*)pass_on, 4, 1, arguments);
    cudaMemcpy(x, d_x, sizeof x, cudaMemcpyDeviceToHost);
    printf("%d %d %d %d\n", x[0], x[1], x[2], x[3]);
    cudaFree(d_x);
}
