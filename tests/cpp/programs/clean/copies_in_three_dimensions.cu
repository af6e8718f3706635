// cudaMalloc3D, the fills and the copies that go with it.
#include <cstdio>

__global__ void number(cudaPitchedPtr box) {
    char* row = (char*)box.ptr + (blockIdx.x * box.ysize + threadIdx.y) * box.pitch;
    ((int*)row)[threadIdx.x] += 100 * blockIdx.x + 10 * threadIdx.y + threadIdx.x;
}

int main() {
    int host[4][3][5] = {}, corner[2][2][2];
    cudaExtent size = make_cudaExtent(5 * sizeof(int), 3, 4);
    cudaPitchedPtr box;
    cudaMalloc3D(&box, size);
    cudaMemset3D(box, 0, size);
    cudaMemset2D(box.ptr, box.pitch, 1, 1, 2);
    number<<<4, dim3(5, 3)>>>(box);
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = box, copy.dstPtr = make_cudaPitchedPtr(host, sizeof host[0][0], 5, 3);
    copy.extent = size, copy.kind = cudaMemcpyDeviceToHost;
    cudaMemcpy3D(&copy);
    copy.srcPos = make_cudaPos(3 * sizeof(int), 1, 2), copy.extent = make_cudaExtent(2 * sizeof(int), 2, 2);
    copy.dstPtr = make_cudaPitchedPtr(corner, sizeof corner[0][0], 2, 2);
    cudaMemcpy3D(&copy);
    printf("%zu %d %d %d %d %d\n", box.pitch, host[0][1][0], host[0][2][0], host[3][2][4], corner[0][0][0], corner[1][1][1]);
    cudaFree(box.ptr);
}
