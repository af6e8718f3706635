// Sixteen planes and a crash: the host stores each plane's address into a table that is on the device.
// The forum's other two mistakes, no struct and a missing &, are mended here, since either would crash first.
//
//     nvcc -g -lineinfo -arch=native broken.cu -o broken
//     ./broken
//     compute-sanitizer ./broken                  (no kernel runs, so it has no line to show)
//     gdb -batch -ex run -ex backtrace ./broken

#include <cstdio>
#include <initializer_list>

constexpr int DEPTH = 4;
constexpr int PIXELS = 10 * 15;
constexpr size_t PLANE_BYTES = PIXELS * sizeof(unsigned short);

struct Planes {
    unsigned short **red, **green, **blue, **count;
};

__global__ void fill(Planes* mat) {
    int k = blockIdx.x, i = threadIdx.x;
    mat->red[k][i] = mat->green[k][i] = mat->blue[k][i] = mat->count[k][i] = 1000 * k + i;
}

int main() {
    Planes mat = {};
    for (unsigned short*** member : {&mat.red, &mat.green, &mat.blue, &mat.count}) {
        cudaMalloc(member, DEPTH * sizeof(unsigned short*));
        for (int k = 0; k < DEPTH; k++) cudaMalloc(&(*member)[k], PLANE_BYTES);
    }

    Planes* d_mat;
    cudaMalloc(&d_mat, sizeof mat);
    cudaMemcpy(d_mat, &mat, sizeof mat, cudaMemcpyHostToDevice);
    puts("launching");
    fill<<<DEPTH, PIXELS>>>(d_mat);

    int wrong = 0;
    for (unsigned short** d_table : {mat.red, mat.green, mat.blue, mat.count}) {
        for (int k = 0; k < DEPTH; k++) {
            unsigned short plane[PIXELS] = {};
            cudaMemcpy(plane, d_table[k], PLANE_BYTES, cudaMemcpyDeviceToHost);
            for (int i = 0; i < PIXELS; i++) wrong += plane[i] != 1000 * k + i;
        }
    }
    printf("%d of %d pixels are wrong\n", wrong, 4 * DEPTH * PIXELS);
    return wrong != 0;
}
