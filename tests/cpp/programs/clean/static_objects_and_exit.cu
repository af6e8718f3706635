// A global object makes CUDA calls before main, and exit() still runs its destructor and an atexit handler.
#include <cstdio>
#include <cstdlib>

struct Table {
    int* data;
    Table() { printf("made %d\n", cudaMalloc(&data, 16)); }
    ~Table() { cudaFree(data), printf("gone\n"); }
} table;

__global__ void fill(int* x) { x[threadIdx.x] = threadIdx.x + 5; }

void finish() {
    int last;
    cudaMemcpy(&last, table.data + 3, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d", last);
    exit(0);
}

int main() {
    atexit([] { printf(" bye\n"); });
    fill<<<1, 4>>>(table.data);
    finish();
    puts("never");
}
