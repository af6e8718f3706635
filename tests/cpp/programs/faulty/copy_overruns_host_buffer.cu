// undefined: the host's buffer was sized in elements, so the copy back runs past its end.
// fix: malloc(n); => malloc(n * sizeof(int));
#include <cstdio>
#include <cstdlib>

__global__ void squares(int* x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
    const int n = 32;
    int* result = (int*)malloc(n);
    int* d_x;
    cudaMalloc(&d_x, n * sizeof(int));
    squares<<<1, n>>>(d_x);
    cudaMemcpy(result, d_x, n * sizeof(int), cudaMemcpyDeviceToHost);  // expect: out-of-bounds, naming result
    printf("%d\n", result[5]);
    cudaFree(d_x);
}
