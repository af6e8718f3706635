"""Writes a kernel, its memory checks and its scheduler as LLVM's IR. `translate.py` is the place to start."""
