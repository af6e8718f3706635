// A kernel's lines appear when the host waits, after what the host printed meanwhile.
#include <cstdio>

__global__ void say(int n) { printf("kernel %d\n", n); }

int main() {
    int *d_x, x;
    cudaMalloc(&d_x, 4), cudaMemset(d_x, 0, 4);
    say<<<1, 1>>>(1);
    printf("host 1\n");
    cudaDeviceSynchronize();
    printf("host 2, ");
    say<<<1, 1>>>(2);
    cudaMemcpy(&x, d_x, 4, cudaMemcpyDeviceToHost);
    printf("host 3\n");
    say<<<1, 1>>>(3);
    cudaDeviceSynchronize();
}
