"""The stand-in's API cases: small pieces of plain CuPy, run by whichever `cupy` can be imported.

A case is one line of a file in `cases/`, plus any lines below it that are indented by two spaces. Its outcome is the
value of its last expression, or the exception that it raises.
"""

import ast
import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent
PRELUDE = """
import ctypes
import cupy as cp
import numpy as np

rt, driver, E, R = cp.cuda.runtime, cp.cuda.driver, cp.ElementwiseKernel, cp.ReductionKernel
FILL = 'extern "C" __global__ void fill(int* x, int v) { x[threadIdx.x] = v; }'
fill = cp.RawKernel(FILL, "fill")
h = np.arange(10, 16, dtype="i4")
a = cp.asarray(np.arange(6, dtype="i4"))
m = cp.asarray(np.arange(6, dtype="f4").reshape(2, 3))
s = cp.asarray(np.array([(1, 2), (3, 4), (5, 6)], np.dtype([("x", "f4"), ("y", "f8")], align=True)))

def attempt(call):
    try:
        return call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def poison():
    fill((1,), (4,), (0, 7))
    attempt(rt.deviceSynchronize)

def crowded(values):
    each = f'_Pragma("unroll") for (int k = 0; k < {values}; k++) '
    body = f"unsigned held[{values}]; {each} held[k] = x[k * v];"
    body += '_Pragma("unroll 1") for (int r = 0; r < v; r++) '
    body += f'{{ {each} held[k] = held[k] * 3 + held[(k + 1) % {values}]; }}'
    return cp.RawKernel(FILL.replace("x[threadIdx.x] = v;", f"{body} {each} x[k * v] = held[k];"), "fill")

def occupancy(kernel):
    handle, shared = kernel.kernel.ptr, (0, 10000, 40000, 100000)
    blocks, best = driver.occupancyMaxActiveBlocksPerMultiprocessor, driver.occupancyMaxPotentialBlockSize
    found = [[attempt(lambda: blocks(handle, n, size)) for n in (1, 100, 256, 640, 1024, 2000)] for size in shared]
    return found, [attempt(lambda: best(handle, size, most)) for size in shared for most in (0, 100, 700)]

def build(architecture, form):
    program = cp.cuda.nvrtc.createProgram(FILL, "fill.cu", [], [])
    cp.cuda.nvrtc.compileProgram(program, ["-arch=" + architecture])
    return getattr(cp.cuda.nvrtc, "get" + form)(program)
"""


def read_cases(group):
    cases = []
    for line in (FOLDER / "cases" / f"{group}.txt").read_text().splitlines():
        if line.startswith("  "):
            cases[-1] += "\n" + line[2:]
        elif not line.startswith("#"):
            cases.append(line)
    return cases


def groups():
    return sorted(path.stem for path in (FOLDER / "cases").glob("*.txt"))


def describe(value):
    """Text that tells device arrays from host arrays, and shows floats to four digits."""
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(describe, value)) + "]"
    if hasattr(value, "__cuda_array_interface__"):
        return "device " + describe(value.get())
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{value.shape} {describe(value.tolist())}"
    return f"{round(value, 6) + 0.0:.4g}" if isinstance(value, float) else repr(value)


def outcome(case, filename="case"):
    with tempfile.TemporaryDirectory() as folder:
        names = {"path": Path(folder, "kernel.bin")}
        exec(compile(PRELUDE, "prelude", "exec"), names)
        body = ast.parse(case).body
        last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.parse("None", mode="eval").body
        try:
            exec(compile(ast.Module(body, []), filename, "exec"), names)
            return {"value": describe(eval(compile(ast.Expression(last), filename, "eval"), names))}
        except Exception as error:
            return {"raises": type(error).__name__, "message": str(error).partition("\n")[0].replace(folder, "")}
