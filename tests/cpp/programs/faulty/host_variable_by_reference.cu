// A reference parameter is an address, and this one leads to the host's stack.
#include <cstdio>

__global__ void count(int& total) {
    atomicAdd(&total, 1);  // expect: host-pointer, naming hits
}

int main() {
    int hits = 0;
    count<<<1, 32>>>(hits);
    cudaDeviceSynchronize();  // expect: unread-error, naming cudaDeviceSynchronize
    printf("%d\n", hits);
}
