"""Compiles CUDA C++ to PTX and runs it on the CPU, while checkers observe."""
