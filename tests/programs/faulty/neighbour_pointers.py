# The structs were copied to the device; the pointers inside them still name host memory.
# fix: base = particles.ctypes.data => base = on_device.data.ptr
import cupy as cp
import numpy as np

SOURCE = r"""
struct Particle { float mass, density; Particle* neighbour; };
extern "C" __global__ void density(Particle* p) {
    Particle& me = p[threadIdx.x];
    me.density = me.mass + me.neighbour->mass;  // expect: host-pointer
}"""
density = cp.RawKernel(SOURCE, "density")
PARTICLE = np.dtype([("mass", "f4"), ("density", "f4"), ("neighbour", "u8")])
particles = np.zeros(8, PARTICLE)
particles["mass"] = np.arange(8)
on_device = cp.empty(particles.nbytes, cp.uint8)
base = particles.ctypes.data
particles["neighbour"] = base + np.roll(np.arange(8), 1) * PARTICLE.itemsize
on_device.set(particles.view(np.uint8))
density((1,), (8,), (on_device,))
print(on_device.get().view(PARTICLE)["density"].tolist())
