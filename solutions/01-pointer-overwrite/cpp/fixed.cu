// The image changes: its bytes are copied to the allocation, and every call is checked.
//
//     nvcc -lineinfo -arch=native fixed.cu -o fixed
//     ./fixed
//     compute-sanitizer --leak-check full ./fixed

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

constexpr int PIXELS = 9;

__device__ void number_pixels(unsigned char* pixels) {
    for (int i = 0; i < PIXELS; i++) pixels[i] = i;
}

__global__ void fill(unsigned char* pixels) {
    number_pixels(pixels);
}

int main() {
    unsigned char image[PIXELS] = {10, 9, 8, 7, 6, 5, 4, 3, 2};

    unsigned char* d_image;
    CHECK(cudaMalloc(&d_image, PIXELS));
    CHECK(cudaMemcpy(d_image, image, PIXELS, cudaMemcpyHostToDevice));
    fill<<<1, 1>>>(d_image);
    CHECK(cudaGetLastError());       // was the launch accepted?
    CHECK(cudaDeviceSynchronize());  // did the kernel run to its end?
    CHECK(cudaMemcpy(image, d_image, PIXELS, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_image));

    int wrong = 0;
    for (int i = 0; i < PIXELS; i++) {
        printf("%d ", image[i]);
        wrong += image[i] != i;
    }
    printf("\n%d of %d pixels are wrong\n", wrong, PIXELS);
    return wrong != 0;
}
