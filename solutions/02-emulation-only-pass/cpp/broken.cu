// It worked in emulation: three small arrays stay on the host. The index, the grid and the divisor are wrong too.
//
//     nvcc -lineinfo -arch=native broken.cu -o broken
//     ./broken
//     compute-sanitizer ./broken

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

constexpr int HEIGHT = 48, WIDTH = 64, PITCH = 288;

__global__ void convert(const unsigned char* argb, unsigned char* grey, const int* size, const int* from,
                        const int* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int row = i / size[1], col = i % size[1];
    if (row >= size[0]) return;
    const unsigned char* pixel = argb + row * from[0] + col * from[1];
    int sum = 19595 * pixel[1] + 38470 * pixel[2] + 7471 * pixel[3];
    grey[row * to[0] + col * to[1]] = sum / 255;
}

int main() {
    static unsigned char argb[HEIGHT * PITCH], grey[HEIGHT * WIDTH];
    for (int i = 0; i < HEIGHT * PITCH; i++) argb[i] = 20 + i * 37 % 211;

    unsigned char *d_argb, *d_grey;
    CHECK(cudaMalloc(&d_argb, sizeof argb));
    CHECK(cudaMalloc(&d_grey, sizeof grey));
    CHECK(cudaMemcpy(d_argb, argb, sizeof argb, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_grey, 0, sizeof grey));

    int size[2] = {HEIGHT, WIDTH}, from[2] = {PITCH, 4}, to[2] = {WIDTH, 1};
    dim3 block(32, 8);
    dim3 grid((WIDTH + block.x - 1) / block.x, (HEIGHT + block.x - 1) / block.x);
    convert<<<grid, block>>>(d_argb, d_grey, size, from, to);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(grey, d_grey, sizeof grey, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_argb));
    CHECK(cudaFree(d_grey));

    int wrong = 0;
    for (int row = 0; row < HEIGHT; row++) {
        for (int col = 0; col < WIDTH; col++) {
            const unsigned char* pixel = argb + row * PITCH + col * 4;
            wrong += grey[row * WIDTH + col] != (19595 * pixel[1] + 38470 * pixel[2] + 7471 * pixel[3]) / 65536;
        }
    }
    printf("%d of %d pixels are wrong\n", wrong, HEIGHT * WIDTH);
    return wrong != 0;
}
