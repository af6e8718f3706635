"""CUDA Clinic: learn to debug CUDA. In a notebook, start with ``%load_ext cuda_clinic``."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Register the magics. The import is late because every worker process imports this package too."""
    from cuda_clinic.notebook import register

    register(shell)
