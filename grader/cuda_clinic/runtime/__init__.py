"""CUDA's runtime on the emulator, for any host language.

`core.Runtime` holds the state of one program's run, and the functions in the other files take it as their first
argument. A call that CUDA would refuse raises `status.CudaError`.
"""
