// Events that cannot be timed, and devices that do not exist.
#include <cstdio>
#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

int main() {
    cudaEvent_t timed, fresh, untimed;
    cudaDeviceProp properties;
    float ms;
    int value, least, greatest;
    cudaEventCreate(&timed), cudaEventCreate(&fresh), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    cudaEventRecord(timed), cudaEventRecord(untimed), cudaDeviceSynchronize();
    SHOW(cudaEventElapsedTime(&ms, timed, fresh));
    SHOW(cudaEventElapsedTime(&ms, timed, untimed));
    SHOW(cudaEventElapsedTime(&ms, timed, timed));
    SHOW(cudaEventQuery(fresh));
    SHOW(cudaEventSynchronize(fresh));
    SHOW(cudaEventRecord(nullptr));
    SHOW(cudaStreamQuery(0));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaGetDeviceProperties(&properties, 1));
    SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 1));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    printf("%d %d\n", least, greatest);
}
