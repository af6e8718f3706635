# Pointers inside records are moved to the device's addresses in a staging copy.
import cupy as cp
import numpy as np

SOURCE = r"""
struct Particle { float mass, density; Particle* neighbour; };
extern "C" __global__ void density(Particle* p) { p[threadIdx.x].density = p[threadIdx.x].mass + p[threadIdx.x].neighbour->mass; }"""
density = cp.RawKernel(SOURCE, "density")
PARTICLE = np.dtype([("mass", "f4"), ("density", "f4"), ("neighbour", "i8")])
particles = np.zeros(4, PARTICLE)
particles["mass"] = [1, 2, 4, 8]
particles["neighbour"] = particles.ctypes.data + np.array([1, 2, 3, 0]) * PARTICLE.itemsize
on_device = cp.empty(4, PARTICLE)
staging = particles.copy()
staging["neighbour"] += on_device.data.ptr - particles.ctypes.data
on_device.set(staging)
density((1,), (4,), (on_device,))
print(on_device["density"].get().tolist())
