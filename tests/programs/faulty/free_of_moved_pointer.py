# The address was advanced past a header before it was freed.
# fix: free(payload) => free(packet)
from cupy.cuda import runtime

packet = runtime.malloc(256)
payload = packet + 16
runtime.memset(payload, 0, 240)
runtime.free(payload)  # expect: invalid-free
print("freed")
