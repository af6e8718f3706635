# The host reads pinned memory while the copy into it is only queued.
# fix: pass  # wait => stream.synchronize()
import cupy as cp
import cupyx
import numpy as np

x = cp.arange(4, dtype=cp.int32)
host = cupyx.zeros_pinned(4, np.int32)
stream = cp.cuda.Stream()
x.get(stream=stream, out=host, blocking=False)  # expect: stream-race
pass  # wait
print(host.tolist())
