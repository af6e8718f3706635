"""A `Host` made from Python frames and NumPy arrays."""
