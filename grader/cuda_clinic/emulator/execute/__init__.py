"""Runs kernels. Each instruction is decoded once into a closure that works on all threads of a group at a time."""
