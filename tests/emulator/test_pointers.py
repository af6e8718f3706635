"""Addresses that lead nowhere, and where they came from."""

import numpy as np
import pytest

from cuda_clinic.emulator import Argument, Device, Names
from tests.emulator.support import Empty, Launched, ints, pointer, upload, zeros

ILLEGAL = "cudaErrorIllegalAddress"
COPY = "KERNEL(const int* x, int* y, int shift) { int t = threadIdx.x;\n y[t] = x[t + shift]; }  // here"
NODE = np.dtype([("value", "i4"), ("next", "u8")], align=True)
FOLLOW = """struct Node { int value; int* next; };
KERNEL(Node* nodes, int* y) { y[threadIdx.x] = nodes[threadIdx.x].next[1]; }  // here"""


class HostNames(Names):
    def __init__(self, array):
        self.array = array

    def host(self, address):
        return "the NumPy array `values`" if 0 <= address - self.array.ctypes.data < self.array.nbytes else ""


def nodes_pointing_at(addresses):
    nodes = np.zeros(32, NODE)
    nodes["next"] = addresses
    return nodes


@pytest.mark.parametrize("debug", [False, True])
def test_a_host_pointer_inside_a_device_struct(debug):
    values = ints(8)
    nodes = nodes_pointing_at(values.ctypes.data)
    run = Launched(FOLLOW, device=Device(HostNames(values)), debug=debug, nodes=nodes, y=Empty(32))
    finding = run.only("host-pointer")
    assert finding.message.split("\n") == [
        "the kernel read host memory",
        "The address points into the NumPy array `values`, on the host.",
        "The kernel loaded it from `nodes[0].next`, copied to the device on line 102.",
        "Copying a struct copies the addresses inside it, not what they point to.",
    ]
    assert (finding.who, run.fault) == ("thread 0 of block 0, and 31 others", ILLEGAL)


def test_a_host_pointer_inside_a_struct_passed_by_value():
    values = ints(8)
    node = Argument(nodes_pointing_at(values.ctypes.data)[0].tobytes(), "node", NODE)
    source = "struct Node { int value; int* next; }; KERNEL(Node node) { *node.next = node.value; }  // here"
    assert "The kernel got it as `node.next` on line 103." in Launched(source, node=node).only("host-pointer").details


def test_each_thread_may_follow_its_own_pointer():
    device = Device()
    lists = [upload(device, ints(2) * number) for number in range(32)]
    nodes = nodes_pointing_at([each.address for each in lists])
    assert (Launched(FOLLOW, device=device, nodes=nodes, y=Empty(32)).clean()["y"] == ints(32)).all()


def test_one_null_pointer_among_good_ones():
    device = Device()
    nodes = nodes_pointing_at(upload(device, ints(2)).address)
    nodes["next"][7] = 0
    finding = Launched(FOLLOW, device=device, nodes=nodes, y=Empty(32)).only("invalid-pointer")
    assert finding.headline == "the kernel read through a null pointer"
    assert (finding.who, "`nodes[7].next`" in finding.message) == ("thread 7 of block 0", True)


def test_a_null_pointer_that_is_tested_first():
    Launched("KERNEL(int* x, int* y) { y[threadIdx.x] = x ? x[threadIdx.x] : 0; }", x=0, y=Empty(32)).clean()


def test_a_pointer_cut_to_32_bits():
    device = Device()
    x = upload(device, ints(32), "x")
    finding = Launched(COPY, device=device, x=x.address % 2**32, y=Empty(32), shift=0).only("invalid-pointer")
    assert finding.details[0] == "The pointer is the low 32 bits of an address in `x`."


@pytest.mark.parametrize(
    ("shift", "side", "count", "fault"),
    [(1, "past the end", 1, None), (-2, "before the start", 2, None), (1 << 20, "past the end", 32, ILLEGAL)],
)
def test_global_overruns_fault_only_when_far(shift, side, count, fault):
    run = Launched(COPY, x=ints(32), y=Empty(32), shift=shift)
    finding = run.only("out-of-bounds")
    assert (finding.headline, finding.count, run.fault) == (f"the kernel read {side} of `x`", count, fault)


@pytest.mark.parametrize("shift", [-(2**31), 2**31 - 64, 2**28, -(2**28)])
def test_a_wild_index_is_blamed_on_its_own_array(shift):
    device = Device()
    arrays = [upload(device, ints(32), name) for name in "abcdefghijxklmnopqrs"]
    finding = Launched(COPY, device=device, x=arrays[10], y=Empty(32), shift=shift).only("out-of-bounds")
    assert finding.details == [f"It read `x[{shift}]`.", "`x`, allocated on line 101, has 32 elements (128 bytes)."]


def test_a_pointer_past_the_end_may_be_stepped_back():
    device = Device()
    x = upload(device, ints(32))
    run = Launched(COPY, device=device, x=x.address + 128, y=Empty(32), shift=-32).clean()
    assert (run["y"] == ints(32)).all()


def test_a_vector_that_straddles_the_end():
    source = "KERNEL(const int4* x, int4* y) { y[threadIdx.x] = x[threadIdx.x]; }  // here"
    assert Launched(source, 1, 2, x=ints(7), y=Empty(8)).only("out-of-bounds").who == "thread 1 of block 0"


def test_an_overrun_changes_no_other_array():
    run = Launched("KERNEL(int* x, int* y) { x[threadIdx.x] = 7; }  // here", 1, 1024, x=zeros(4), y=zeros(512))
    run.only("out-of-bounds")
    assert (run["x"].tolist(), run["y"].any()) == ([7] * 4, False)


@pytest.mark.parametrize(("origin", "fault"), [("pool", None), ("runtime", ILLEGAL)])
def test_freed_memory_is_known_after_its_place_is_reused(origin, fault):
    device = Device()
    old = upload(device, ints(32), origin=origin)
    device.memory.free(old, 55)
    new = upload(device, ints(32))
    run = Launched(COPY, device=device, x=pointer(old.address, "x"), y=Empty(32), shift=0)
    assert (run.only("use-after-free").related_lines, run.fault, new.offset) == ((101, 55, 103), fault, old.offset)


ON_CHIP = {
    "shared": "__shared__ int a[32], b[32]; a[t] = b[t] = t; __syncthreads(); y[t] = a[t + n] + b[31 - t];",
    "dynamic": "extern __shared__ int a[]; a[t] = t; __syncwarp(); y[t] = a[(t ^ 1) + n];",
    "local": "int a[32]; for (int j = 0; j < 32; j++) a[j] = y[t] + j; y[t] = a[t + n];",
    "constant": "y[t] = table[t + n];",
}


@pytest.mark.parametrize("n", [0, 1, -1])
@pytest.mark.parametrize("space", ON_CHIP)
def test_other_spaces_have_bounds(space, n):
    source = f"__constant__ int table[32];\nKERNEL(int* y, int n) {{ int t = threadIdx.x; {ON_CHIP[space]} }}  // here"
    run = Launched(source, options={"shared_bytes": 128}, y=zeros(32), n=n)
    if n:
        assert run.only("out-of-bounds").count == 1
    else:
        run.clean()
    assert run.fault is None


def test_shared_variables_are_named_in_templates_and_namespaces():
    source = """namespace lib { template <typename T, int N> __device__ T turn(T v, int n) {
        __shared__ T tile2E[N]; tile2E[threadIdx.x] = v; __syncthreads(); return tile2E[n]; } }  // here
    KERNEL(int* y, int n) { y[threadIdx.x] = lib::turn<int, 32>(n, n); }"""
    assert "`tile2E`" in Launched(source, y=zeros(32), n=32).only("out-of-bounds").headline


def test_a_returned_local_array_under_debug():
    source = """__device__ int* make(int* kept, int n) {
        int a[4]; for (int j = 0; j < 4; j++) a[j] = kept[j] = j; return n ? a : kept; }
    KERNEL(int* y, int n) { int kept[4]; int* p = make(kept, n);
        y[threadIdx.x] = p[2]; }  // here"""
    Launched(source, debug=True, y=zeros(32), n=1).only("use-after-free")
    assert set(Launched(source, debug=True, y=zeros(32), n=0).clean()["y"]) == {2}


@pytest.mark.parametrize("place", ["(char*)x", "s"])
def test_alignment(place):
    source = f"""KERNEL(int* x, int n) {{ __shared__ __align__(16) char s[64]; s[threadIdx.x] = 0; __syncthreads();
        if (threadIdx.x == 0) x[15] = *(long long*)({place} + n) >> 20; }}  // here"""
    Launched(source, 1, 64, x=ints(16), n=8).clean()
    run = Launched(source, 1, 64, x=ints(16), n=4)
    assert (run.only("misaligned").count, run.fault) == (1, "cudaErrorMisalignedAddress")


def test_a_kernel_frees_only_what_it_allocated():
    source = "KERNEL(int* x, int n) { int* p = n ? x : (int*)malloc(4); *(volatile int*)p = 1; free(p); }  // here"
    Launched(source, 1, 1, x=ints(1), n=0).clean()
    Launched(source, 1, 1, x=ints(1), n=1).only("invalid-free")
