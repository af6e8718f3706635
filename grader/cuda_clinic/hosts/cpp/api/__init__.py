"""The runtime's C interface. Every public function in `device`, `kernels`, `memory` and `streams` has CUDA's name.

Each takes the `State`, then the call's own arguments. It returns nothing for success, or raises CudaError. A
parameter marked `Int` is a 32-bit one, whose upper bits are dropped; a `StreamHandle` follows the default stream that
the program was compiled for.
"""
