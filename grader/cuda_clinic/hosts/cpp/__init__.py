"""Whole CUDA C++ programs: builds one, loads it, and gives it the runtime's C interface and a `Host`."""
