// The program ends without waiting, so the kernel's line is lost.
#include <cstdio>

__global__ void greet() { printf("hello from the GPU\n"); }

int main() {
    greet<<<1, 1>>>();  // expect: stream-race
    printf("hello from the host\n");
}
