# The table is freed, and the planes that it led to are not.
# fix: [table] => [table, *planes]
from cupy.cuda import runtime

planes = [0] * 4
for index in range(4):
    planes[index] = runtime.malloc(128)  # expect: leak (a warning suffices)
table = runtime.malloc(32)
for address in [table]:
    runtime.free(address)
print("done")
