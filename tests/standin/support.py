"""Running small programs on the stand-in, each in a worker of its own."""

import textwrap

HEADER = "import cupy as cp, cupyx, ctypes, time, numpy as np; from cupy.cuda import runtime as rt\n"


def emulate(runner, program, on="emulator"):
    """Run a program after the usual imports, which take line 1."""
    return runner.run(HEADER + textwrap.dedent(program).lstrip("\n"), on)


def kinds(run):
    return [f"{finding.severity}[{finding.kind}]" for finding in run.findings]


def kernel(parameters, body="", before=""):
    """An expression for a kernel, all on one line."""
    source = f'{before} extern "C" __global__ void k({parameters}) {{ int i = threadIdx.x; {body} }}'
    return f"cp.RawKernel({source!r}, 'k')"
