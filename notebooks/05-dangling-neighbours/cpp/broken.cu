// Neighbours who stayed at home: the particles are copied to the device with host pointers inside them.
//
//     nvcc -lineinfo -arch=native broken.cu -o broken
//     ./broken
//     compute-sanitizer ./broken

#include <cstdio>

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

int main() {
    link_particles();

    Particle* d_particles;
    cudaMalloc(&d_particles, sizeof particles * MOST);  // meant as room for the neighbours
    cudaMemcpy(d_particles, particles, sizeof particles, cudaMemcpyHostToDevice);
    add_up<<<N, 1>>>(d_particles);
    printf("the kernel: %s\n", cudaGetErrorString(cudaDeviceSynchronize()));
    cudaMemcpy(particles, d_particles, sizeof particles, cudaMemcpyDeviceToHost);
    cudaFree(d_particles);

    int wrong = 0;
    for (const Particle& particle : particles) wrong += particle.density != density_of(particle);
    printf("%d of %d densities are wrong\n", wrong, N);
    return wrong != 0;
}
