// Sixteen planes, built from the leaves up: each table is filled on the host and then copied.
//
//     nvcc -lineinfo -arch=native fixed.cu -o fixed
//     ./fixed
//     compute-sanitizer --leak-check full ./fixed

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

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

unsigned short** allocate_table() {
    unsigned short* table[DEPTH];  // host memory, so it may receive addresses
    for (int k = 0; k < DEPTH; k++) CHECK(cudaMalloc(&table[k], PLANE_BYTES));

    unsigned short** d_table;
    CHECK(cudaMalloc(&d_table, sizeof table));
    CHECK(cudaMemcpy(d_table, table, sizeof table, cudaMemcpyHostToDevice));
    return d_table;
}

int main() {
    Planes mat = {allocate_table(), allocate_table(), allocate_table(), allocate_table()};
    Planes* d_mat;
    CHECK(cudaMalloc(&d_mat, sizeof mat));
    CHECK(cudaMemcpy(d_mat, &mat, sizeof mat, cudaMemcpyHostToDevice));

    fill<<<DEPTH, PIXELS>>>(d_mat);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());

    int wrong = 0;
    for (unsigned short** d_table : {mat.red, mat.green, mat.blue, mat.count}) {
        unsigned short* table[DEPTH];  // the host cannot read d_table[k], so it fetches the table
        CHECK(cudaMemcpy(table, d_table, sizeof table, cudaMemcpyDeviceToHost));
        for (int k = 0; k < DEPTH; k++) {
            unsigned short plane[PIXELS];
            CHECK(cudaMemcpy(plane, table[k], PLANE_BYTES, cudaMemcpyDeviceToHost));
            for (int i = 0; i < PIXELS; i++) wrong += plane[i] != 1000 * k + i;
            CHECK(cudaFree(table[k]));
        }
        CHECK(cudaFree(d_table));
    }
    CHECK(cudaFree(d_mat));

    printf("%d of %d pixels are wrong\n", wrong, 4 * DEPTH * PIXELS);
    return wrong != 0;
}
