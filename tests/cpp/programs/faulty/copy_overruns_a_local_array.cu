// undefined: the copy back is four times as long as the array on the stack.
#include <cstdio>

int main() {
    int counts[8], *d_counts;
    cudaMalloc(&d_counts, 128), cudaMemset(d_counts, 0, 128);
    cudaMemcpy(counts, d_counts, 128, cudaMemcpyDeviceToHost);  // expect: out-of-bounds, naming counts
    printf("%d\n", counts[0]);
    cudaFree(d_counts);
}
