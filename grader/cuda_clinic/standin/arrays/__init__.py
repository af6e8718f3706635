"""`cupy.ndarray`, and the functions that make and compute arrays."""
