// What the device and a kernel say of themselves.
#include <cstdio>

__global__ void staged(float* x) {
    __shared__ float tile[1024];
    extern __shared__ float more[];
    tile[threadIdx.x] = more[threadIdx.x] = threadIdx.x;
    __syncthreads();
    x[threadIdx.x] = tile[31 - threadIdx.x] + more[0];
}

int main() {
    int count, device, shared, blocks, grid, block;
    cudaGetDeviceCount(&count), cudaGetDevice(&device), cudaSetDevice(0);
    cudaDeviceProp p;
    cudaGetDeviceProperties(&p, 0);
    printf("%d %d %d.%d %d %d %d %zu %zu\n", count, device, p.major, p.minor, p.maxThreadsDim[2], p.maxGridSize[1],
           p.multiProcessorCount, p.sharedMemPerBlock, p.memPitch);
    cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    cudaFuncAttributes a;
    cudaFuncGetAttributes(&a, staged);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 256, 40000);
    cudaOccupancyMaxPotentialBlockSize(&grid, &block, staged);
    printf("%d %zu %d %d %d %d %d\n", shared, a.sharedSizeBytes, a.maxThreadsPerBlock, a.numRegs, blocks, grid, block);
    float *d_x, first;
    cudaMalloc(&d_x, 128);
    cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
    cudaFuncSetCacheConfig(staged, cudaFuncCachePreferShared);
    staged<<<1, 32, 100000>>>(d_x);
    cudaMemcpy(&first, d_x, sizeof first, cudaMemcpyDefault);
    cudaPointerAttributes where, here;
    cudaPointerGetAttributes(&where, d_x), cudaPointerGetAttributes(&here, &first);
    size_t free_bytes, total, stack;
    cudaMemGetInfo(&free_bytes, &total), cudaDeviceGetLimit(&stack, cudaLimitStackSize);
    printf("%g %d %d %d %zu\n", first, where.type, here.type, free_bytes < total, stack);
    cudaFree(d_x);
}
