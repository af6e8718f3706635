// Device memory is given to the host's free.
#include <cstdio>
#include <cstdlib>

int main() {
    float* d_x;
    cudaMalloc(&d_x, 64);
    puts("before");
    free(d_x);  // expect: invalid-free, naming d_x
    puts("after");
}
