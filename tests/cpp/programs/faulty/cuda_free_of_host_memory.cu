// Memory from new is given to cudaFree, and the code is stored but never looked at.
#include <cstdio>

int main() {
    double* samples = new double[10];
    cudaError_t status;
    status = cudaFree(samples);  // expect: invalid-free, naming samples  // expect: unread-error, naming cudaFree
    puts("done");
}
