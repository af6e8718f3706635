# The host refills a pinned buffer while the copy out of it is only queued.
# fix: pass  # wait => stream.synchronize()
import cupy as cp
import cupyx
import numpy as np

x = cp.zeros((2, 4), cp.int32)
staging = cupyx.zeros_pinned(4, np.int32)
stream = cp.cuda.Stream()
for row in range(2):
    staging[:] = row + 1
    x[row].set(staging, stream=stream)  # expect: stream-race
    pass  # wait
stream.synchronize()
print(x.get().tolist())
