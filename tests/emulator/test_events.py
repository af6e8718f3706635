import pytest

from cuda_clinic.emulator import Device
from cuda_clinic.emulator.events import Observer
from cuda_clinic.emulator.naming import demangle, source_name
from tests.emulator.support import Launched, zeros


class Stores(Observer):
    def __init__(self):
        self.seen = []

    def accessing(self, access, values=None):
        self.seen.append((access.line, access.threads.tolist(), values[0].tolist()))


@pytest.mark.parametrize("legacy", [False, True])
def test_every_probe_gets_the_events(legacy):
    first, second = Stores(), Stores()
    probes = [lambda launch: first, lambda launch: second]
    source = "KERNEL(int* x) {\n x[threadIdx.x] = threadIdx.x * 3; }"
    Launched(source, 1, 2, device=Device(legacy=legacy), options={"probes": probes}, x=zeros(2)).clean()
    assert first.seen == second.seen == [(2, [0, 1], [0, 3])]


def test_a_wild_pointer_stops_the_kernel_without_any_checker(monkeypatch):
    monkeypatch.setattr("cuda_clinic.emulator.dispatch.all_checkers", lambda *_: [])
    run = Launched("KERNEL(int* x) { *x = 1; }", x=0)
    assert (run.fault, run.findings) == ("cudaErrorIllegalAddress", [])


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("tile#2", "tile"),
        ("_ZZ7reverseE4tile", "tile"),
        ("_ZZ4kernPfE4tile_0", "tile"),
        ("_ZZ3sumIfLi128EEvPT_E4part", "part"),
        ("_Z5scaleIfEvPT_", "scale"),
        ("_ZN2ns5innerEP6float4", "inner"),
        ("_ZN12_GLOBAL__N_15tableE", "table"),
        ("_Zbroken", "_Zbroken"),
    ],
)
def test_symbols_get_their_source_names(symbol, name):
    assert source_name(symbol) == name


def test_demangling_keeps_the_types():
    assert demangle("_Z5scaleIfEvPT_") == "void scale<float>(float*)"
