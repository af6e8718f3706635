// Nothing makes the second stream wait for the first.
__global__ void fill(int* x) { x[threadIdx.x] = 1; }
__global__ void twice(int* x) { x[threadIdx.x] *= 2; }

int main() {
    int* d_x;
    cudaStream_t producer, consumer;
    cudaStreamCreate(&producer), cudaStreamCreate(&consumer);
    cudaMalloc(&d_x, 128);
    fill<<<1, 32, 0, producer>>>(d_x);
    twice<<<1, 32, 0, consumer>>>(d_x);  // expect: stream-race, naming consumer
    cudaFree(d_x);
}
