// Mapped and registered host memory, stream-ordered allocation, a host function, and polling an event.
#include <cstdio>
#include <cstdlib>

__global__ void add(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x] + 1; }

int main() {
    int *mapped, *d_mapped, *d_x, *own = (int*)aligned_alloc(4096, 8192);
    cudaHostAlloc(&mapped, 128, cudaHostAllocMapped);
    cudaHostGetDevicePointer(&d_mapped, mapped, 0);
    cudaHostRegister(own, 8192, cudaHostRegisterDefault);
    for (int i = 0; i < 32; i++) mapped[i] = 2 * i;
    cudaStream_t stream;
    cudaEvent_t done;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    cudaMallocAsync(&d_x, 128, stream);
    add<<<1, 32, 0, stream>>>(d_mapped, d_x);
    cudaMemcpyAsync(own, d_x, 128, cudaMemcpyDeviceToHost, stream);
    cudaLaunchHostFunc(stream, [](void* data) { ((int*)data)[0] = ((int*)data)[31] * 10; }, own);
    cudaFreeAsync(d_x, stream);
    cudaEventRecord(done, stream);
    while (cudaEventQuery(done) == cudaErrorNotReady) {}
    printf("%d %d %d\n", own[0], own[5], cudaGetLastError());
    cudaHostUnregister(own), free(own), cudaFreeHost(mapped);
    cudaEventDestroy(done), cudaStreamDestroy(stream);
}
