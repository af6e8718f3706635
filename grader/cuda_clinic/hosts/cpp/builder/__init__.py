"""From a program's files to something that runs, by nvcc."""
