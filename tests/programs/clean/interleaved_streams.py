# Two streams write the even and the odd elements, and events order a third after both.
import cupy as cp

x = cp.zeros(8, cp.int32)
cp.cuda.Device().synchronize()
even, odd, last = (cp.cuda.Stream(non_blocking=True) for _ in range(3))
with even:
    x[::2] += 1
with odd:
    x[1::2] += 2
last.wait_event(even.record())
last.wait_event(odd.record())
with last:
    print(cp.cumsum(x).get().tolist())
