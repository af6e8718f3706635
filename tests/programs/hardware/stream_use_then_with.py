import cupy as cp

a, b = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
a.use()
with b:
    pass
now = cp.cuda.get_current_stream()
print("after with:", "a" if now == a else "default" if now.ptr == 0 else "other")
cp.cuda.Stream.null.use()
with a:
    b.use()
    with cp.cuda.Stream():
        pass
    now = cp.cuda.get_current_stream()
    print("nested:", "a" if now == a else "b" if now == b else "other")
