"""The compiled executor: PTX becomes machine code that runs a warp at a time, and checks addresses and little else.

It explains nothing. A block in trouble is undone and reported, so that the NumPy executor can run it again.
Importing `jit`, or anything that uses it, loads LLVM.
"""
