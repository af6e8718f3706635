// The neighbours come along: both kinds of pointer are rebased on the way out, and again on the way back.
//
//     nvcc -lineinfo -arch=native fixed.cu -o fixed
//     ./fixed
//     compute-sanitizer --leak-check full ./fixed

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

constexpr int N = 1970;
constexpr int MOST = 128;

struct Particle;

struct Neighbour {
    Particle* particle;
    float distance, weight;
};

struct Particle {
    float mass, density, pressure;
    int count;
    Neighbour* neighbours;
};

Particle particles[N];
Neighbour lists[N * MOST];

// Small whole numbers as masses, so that every sum is exact.
void link_particles() {
    for (int i = 0; i < N; i++) {
        particles[i] = {1.0f + i % 7, 0, 0, 20 + i % (MOST - 19), &lists[i * MOST]};
        for (int k = 0; k < particles[i].count; k++) {
            particles[i].neighbours[k] = {&particles[(i + k + 1) % N], 1, 1};
        }
    }
}

__host__ __device__ float density_of(const Particle& me) {
    float sum = 0;
    for (int k = 0; k < me.count; k++) sum += me.neighbours[k].particle->mass;
    return sum;
}

__global__ void add_up(Particle* all) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) all[i].density = density_of(all[i]);
}

template <typename T>
T* rebased(T* pointer, T* old_base, T* new_base) {
    return pointer ? new_base + (pointer - old_base) : nullptr;
}

void send(Particle* d_particles, Neighbour* d_lists) {
    std::vector<Particle> staged_particles(particles, particles + N);
    std::vector<Neighbour> staged_lists(lists, lists + N * MOST);
    for (Particle& staged : staged_particles) staged.neighbours = rebased(staged.neighbours, lists, d_lists);
    for (Neighbour& staged : staged_lists) staged.particle = rebased(staged.particle, particles, d_particles);
    CHECK(cudaMemcpy(d_particles, staged_particles.data(), sizeof particles, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(d_lists, staged_lists.data(), sizeof lists, cudaMemcpyHostToDevice));
}

void fetch(Particle* d_particles, Neighbour* d_lists) {
    CHECK(cudaMemcpy(particles, d_particles, sizeof particles, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(lists, d_lists, sizeof lists, cudaMemcpyDeviceToHost));
    for (Particle& particle : particles) particle.neighbours = rebased(particle.neighbours, d_lists, lists);
    for (Neighbour& entry : lists) entry.particle = rebased(entry.particle, d_particles, particles);
}

int main() {
    link_particles();

    Particle* d_particles;
    Neighbour* d_lists;
    CHECK(cudaMalloc(&d_particles, sizeof particles));
    CHECK(cudaMalloc(&d_lists, sizeof lists));
    send(d_particles, d_lists);
    add_up<<<(N + 63) / 64, 64>>>(d_particles);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    fetch(d_particles, d_lists);
    CHECK(cudaFree(d_particles));
    CHECK(cudaFree(d_lists));

    // The host follows every pointer that came back.
    int wrong = 0;
    for (const Particle& particle : particles) wrong += particle.density != density_of(particle);
    printf("neighbour 10 of particle 1966 is particle %td\n", particles[1966].neighbours[10].particle - particles);
    printf("%d of %d densities are wrong\n", wrong, N);
    return wrong != 0;
}
