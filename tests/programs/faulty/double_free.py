# Two names for one allocation, and each is freed.
# fix: second = first => second = runtime.malloc(64)
from cupy.cuda import runtime

first = runtime.malloc(64)
second = first
runtime.free(first)
runtime.free(second)  # expect: invalid-free
print("freed")
