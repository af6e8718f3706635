import cupy as cp

pool = cp.cuda.MemoryPool()
a = pool.malloc(1024)
del a
x, y = pool.malloc(512), pool.malloc(512)
del x, y
z = pool.malloc(1024)
print("after split and merge:", pool.used_bytes(), pool.total_bytes())
del z
p = cp.cuda.MemoryPool()
a = p.malloc(2048)
del a
b = p.malloc(512)
p.free_all_blocks()
print("split block kept:", p.total_bytes())
print("pinned size:", cp.cuda.alloc_pinned_memory(1500).size())
