// It works on a GPU: the layout goes by value, each pixel has a thread, and the sum is divided by the weights' total.
//
//     nvcc -lineinfo -arch=native fixed.cu -o fixed
//     ./fixed
//     compute-sanitizer ./fixed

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

struct Layout {
    int height, width, pitch;
};

__global__ void convert(const unsigned char* argb, unsigned char* grey, Layout layout) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= layout.height || col >= layout.width) return;
    const unsigned char* pixel = argb + row * layout.pitch + col * 4;
    int sum = 19595 * pixel[1] + 38470 * pixel[2] + 7471 * pixel[3];
    grey[row * layout.width + col] = sum / 65536;
}

int main() {
    static unsigned char argb[HEIGHT * PITCH], grey[HEIGHT * WIDTH];
    for (int i = 0; i < HEIGHT * PITCH; i++) argb[i] = 20 + i * 37 % 211;

    unsigned char *d_argb, *d_grey;
    CHECK(cudaMalloc(&d_argb, sizeof argb));
    CHECK(cudaMalloc(&d_grey, sizeof grey));
    CHECK(cudaMemcpy(d_argb, argb, sizeof argb, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_grey, 0, sizeof grey));

    dim3 block(32, 8);
    dim3 grid((WIDTH + block.x - 1) / block.x, (HEIGHT + block.y - 1) / block.y);
    convert<<<grid, block>>>(d_argb, d_grey, Layout{HEIGHT, WIDTH, PITCH});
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
