// The image that would not change: a pointer is overwritten where a copy was meant, and no error is checked.
//
//     nvcc -lineinfo -arch=native broken.cu -o broken
//     ./broken
//     compute-sanitizer --leak-check full ./broken

#include <cstdio>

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
    cudaMalloc(&d_image, PIXELS);
    d_image = image;
    fill<<<1, 1>>>(d_image);
    cudaMemcpy(image, d_image, PIXELS, cudaMemcpyDeviceToHost);
    cudaFree(d_image);

    int wrong = 0;
    for (int i = 0; i < PIXELS; i++) {
        printf("%d ", image[i]);
        wrong += image[i] != i;
    }
    printf("\n%d of %d pixels are wrong\n", wrong, PIXELS);
    return wrong != 0;
}
