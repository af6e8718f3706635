"""Programs and probes that the runner's tests share."""

import subprocess
import time

import psutil
import pytest

BACKENDS = ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)]

HEALTHY = """\
import cupy as cp
x = cp.zeros(4, cp.int32)
cp.RawKernel('extern "C" __global__ void k(int* x) { x[threadIdx.x] = threadIdx.x; }', "k")((1,), (4,), (x,))
print(x.get().tolist())
"""

ILLEGAL_ADDRESS = """\
%%cuda
import cupy as cp
import numpy as np
image = np.zeros(4, np.int32)
fill = cp.RawKernel(r'''
extern "C" __global__ void fill(int* x) {
    x[threadIdx.x] = 1;
}''', "fill")
fill((1,), (4,), (np.uint64(image.ctypes.data),))
cp.cuda.Device().synchronize()
"""

_FAKE_DRIVER = """
#include <string.h>
int cuInit(int flags) { return STATUS; }
int cuDriverGetVersion(int* v) { *v = DRIVER; return 0; }
int cuDeviceGetCount(int* n) { *n = 1; return 0; }
int cuDeviceGet(int* d, int i) { *d = i; return 0; }
int cuDeviceGetName(char* name, int n, int d) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int* v, int a, int d) { *v = a == 75 ? ARCHITECTURE / 10 : ARCHITECTURE % 10; return 0; }
"""


def fake_driver(folder, version, status=0, architecture=75):
    """Build a libcuda that reports one GPU, and return the variables that make a process load it."""
    defined = [f"-DDRIVER={version}", f"-DSTATUS={status}", f"-DARCHITECTURE={architecture}"]
    command = ["cc", "-shared", "-fPIC", *defined, "-xc", "-"]
    try:
        subprocess.run([*command, "-o", folder / "libcuda.so.1"], input=_FAKE_DRIVER, text=True, check=True)
    except FileNotFoundError:
        pytest.skip("there is no C compiler to build a mock driver")
    return {"LD_LIBRARY_PATH": str(folder)}


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
