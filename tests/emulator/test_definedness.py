"""Undefined bytes may be carried about freely, and are an error once they decide something."""

import numpy as np
import pytest

from cuda_clinic.emulator import Device
from tests.emulator.support import Empty, Launched, ints, upload, zeros

PRELUDE = """struct Padded { char tag; int value; };
__device__ __noinline__ int through(int v) { return v + 1; }
KERNEL(int* u, int* x, int* y, int n) { int t = threadIdx.x;
"""
GUILTY = {
    "branch": "if (u[t] > 3) y[t] = 1;",
    "equality": "if (u[t] == 42) y[t] = 1;",
    "float": "if (sqrtf(__int_as_float(u[t])) * 0 < 1) y[t] = 1;",
    "address": "y[t] = x[u[t] & 15];",
    "atomic operand": "atomicAdd(y, u[t]);",
    "atomic target": "atomicAdd(u, 1);",
    "through a call": "if (through(u[t])) y[t] = 1;",
    "through a shuffle": "if (__shfl_xor_sync(~0u, t ? 1 : *u, 1)) y[t] = 1;",
    "through a vote": "if (__any_sync(~0u, u[t])) y[t] = 1;",
    "through memory": "x[t] = u[t] + 1; __syncthreads(); if (x[t ^ 1]) y[t] = 1;",
    "over what was read as defined": "y[t] = x[t]; x[t] = u[t]; __syncthreads(); if (x[t ^ 1]) y[t] = 1;",
    "shared": "__shared__ int s[64]; s[t] = 1; __syncthreads(); if (s[t + n]) y[t] = 1;",
    "local": "int a[40]; for (int j = 0; j < n; j++) a[j] = x[j]; if (a[t + n]) y[t] = 1;",
    "accumulator": "int sum; for (int j = 0; j < n; j++) sum += x[j]; atomicAdd(y, sum);",
    "half a word": "*(short*)(u + t) = 0; __syncthreads(); if (u[t ^ 1]) y[t] = 1;",
}
INNOCENT = {
    "copy": "y[t] = u[t];",
    "arithmetic that is only stored": "y[t] = u[t] * 3 + 1;",
    "written first": "u[t] = t; __syncthreads(); if (u[t ^ 1]) y[t] = 1;",
    "not selected": "int v = ((volatile int*)u)[t]; atomicAdd(y, n > 99 ? v : 1);",
    "masked off": "if (u[t] & (n - 8)) y[t] = 1;",
    "times an integer zero": "atomicAdd(y, u[t] * (n - 8));",
    "false and undefined": "int v = ((volatile int*)u)[t]; if ((n > 99) & (v > 0)) y[t] = 1;",
    "defined byte of a word": "*(char*)(u + t) = t; __syncthreads(); if ((u[t ^ 1] + 1) & 0xff) y[t] = 1;",
    "shifted out": "((short*)(u + t))[1] = t; __syncthreads(); if (u[t ^ 1] >> 2 * n) y[t] = 1;",
    "padding in a wide load": """Padded* p = (Padded*)u + t; p->tag = t; p->value = t; __syncthreads();
        long long bits = ((long long*)u)[t ^ 1]; Padded q; memcpy(&q, &bits, 8); if (q.tag + q.value) y[t] = 1;""",
    "exchange sets a value": "atomicExch(u + t, t); if (u[t]) y[t] = 1;",
    "set where it is used": "int v; if (x[t] > n) v = x[t + 1]; __syncwarp(); if (x[t] > 2 * n) atomicAdd(y, v);",
    "broadcast from the lane that has it": "int v; if (t == 0) v = *x; atomicAdd(y, __shfl_sync(~0u, v, 0));",
    "unused lanes of a ballot": "if (t < n) u[t] = 1; if (__ballot_sync(~0u, ((volatile int*)u)[t]) & 0xff) y[t] = 1;",
}


def launch(body, debug=False):
    return Launched(f"{PRELUDE}{body}  // here\n}}", debug=debug, u=Empty(64), x=ints(64), y=zeros(32), n=8)


@pytest.mark.parametrize("name", GUILTY)
def test_guilty(name):
    launch(GUILTY[name]).only("uninitialized-read")


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", INNOCENT)
def test_innocent(name, debug):
    launch(INNOCENT[name], debug).clean()


def test_stored_results_stay_undefined_exactly_where_they_are():
    run = launch("y[t] = t % 2 ? u[t] + 1 : t;").clean()
    assert (run.allocations["y"].undefined.view(np.uint32) != 0).tolist() == [False, True] * 16


def test_printing_is_a_warning():
    launch('if (!t) printf("%d", *u);').only("uninitialized-read", "warning")


def test_a_short_copy_is_named():
    device, host = Device(), ints(32)
    x = upload(device, Empty(32), "x")
    device.copy(x.address, host.ctypes.data, 32, line=7)
    source = "KERNEL(int* x, int* y) { int v = x[threadIdx.x];\n atomicAdd(y, v); }  // here"
    finding = Launched(source, device=device, x=x, y=zeros(1)).only("uninitialized-read")
    assert finding.message.split("\n") == [
        "an atomic operation uses a value that was never set",
        "The value comes from `x[8]`, read on line 1.",
        "`x` was allocated on line 101, and nothing has given these bytes a value.",
        "The copy on line 7 filled 32 of its 128 bytes.",
    ]
    assert (finding.count, finding.related_lines) == (24, (1, 101, 7))


def test_shared_memory_is_fresh_in_every_block():
    source = """KERNEL(int* y) { __shared__ int s; if (blockIdx.x < 99 && threadIdx.x == 0) s = *y; __syncthreads();
        if (s) y[1 + threadIdx.x] = 1; }  // here"""
    assert Launched(source, 100, 256, y=zeros(257)).only("uninitialized-read").count == 256


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("float sum;\n for (int j = 0; j < n; j++)\n sum += a[j];  // here\n out[t] = sum;", "`sum`"),
        ("int j; float other, sum;\n other = a[0];\n for (j = 0; j < n; j++) sum += other * a[j];  // here\n"
         "out[t] = sum;", "`sum`"),
        ("float acc[2];\n for (int j = 0; j < n; j++) acc[1] += a[j];  // here\n out[t] = acc[1];", "`acc`"),
        ("float2 f;\n for (int j = 0; j < n; j++) f.x += a[j];  // here\n out[t] = f.x;", "`f`"),
        ("float best;\n for (int j = 0; j < n; j++)\n best = fmaxf(best, a[j]);  // here\n out[t] = best;", "`best`"),
        ("__shared__ float s[32];\n if (t < 8) s[t] = 1;\n __syncthreads();\n float v = s[31 - t];  // here\n"
         "out[t] = v + 1;", "element 31 of `s`"),
        ("__shared__ float s[32]; float sum;\n for (int j = 0; j < n; j++) sum += a[j];  // here\n s[t] = sum;\n"
         "__syncthreads();\n out[t] = s[31 - t];", "`sum`"),
    ],
)  # fmt: skip
def test_a_stored_undefined_value_remembers_where_it_arose(body, name):
    source = f"KERNEL(float* a, float* out, int n) {{ int t = threadIdx.x;\n{body} }}"
    run = Launched(source, a=zeros(8, np.float32), out=zeros(64, np.float32), n=8).clean()
    origin = run.allocations["out"].undefined_source
    assert origin.sentences[0].startswith(f"The value comes from {name}")
    assert ([origin.line], origin.who) == (run.marked, "thread 0 of block 0")
    assert origin.span.start == 0 and origin.span.stop <= 128


def test_a_later_launch_names_the_variable_of_an_earlier_one():
    source = "KERNEL(int* x, int n) {\n int count;\n for (int j = 0; j < n; j++) count += x[j];\n x[0] = count; }"
    first = Launched(source, 1, 1, x=ints(4), n=4).clean()
    source = "KERNEL(int* x) { x[x[0]] = 1; }  // here"
    finding = Launched(source, 1, 1, device=first.device, x=first.allocations["x"]).findings
    (message,) = [each.message for each in finding if each.kind == "uninitialized-read"]
    assert "from `count`, read on line 3.\nIt is declared on line 2 without a value" in message
