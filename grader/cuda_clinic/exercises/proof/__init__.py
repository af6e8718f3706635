"""The proof that an answer's kernels did the work. It is decided from values, outside the student's process."""
