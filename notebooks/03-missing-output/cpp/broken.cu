// The kernel that never ran: its launch is refused, and errors are checked only with -DDEBUG.
//
//     nvcc -lineinfo -arch=native broken.cu -o broken
//     ./broken
//     compute-sanitizer ./broken

#include <cstdio>
#include <cstdlib>

#ifdef DEBUG
#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)
#else
#define CHECK(call) (call)
#endif

constexpr int N = 100;

__global__ void fill(float* out) {
    out[threadIdx.x] = 1;
}

int main() {
    float out[N] = {};
    float* d_out;
    CHECK(cudaMalloc(&d_out, sizeof out));
    CHECK(cudaMemcpy(d_out, out, sizeof out, cudaMemcpyHostToDevice));
    fill<<<1, dim3(N, N)>>>(d_out);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_out));

    int ones = 0;
    for (float value : out) ones += value == 1;
    printf("%d of %d elements are 1\n", ones, N);
    return ones != N;
}
