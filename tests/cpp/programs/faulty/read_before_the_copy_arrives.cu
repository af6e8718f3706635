// undefined: the host reads pinned memory without waiting for its stream.
#include <cstdio>

int main() {
    int *result, *d_x;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMallocHost(&result, 8192), cudaMalloc(&d_x, 8192);
    cudaMemsetAsync(d_x, 1, 8192, stream);
    cudaMemcpyAsync(result, d_x, 8192, cudaMemcpyDeviceToHost, stream);  // expect: stream-race, naming result
    printf("%d\n", result[3]);
    cudaStreamSynchronize(stream);
    cudaFreeHost(result), cudaFree(d_x);
}
