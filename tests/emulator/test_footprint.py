"""Which elements a launch touched, and the warning about the gaps of a view."""

import numpy as np
import pytest

from cuda_clinic.emulator import Device, View
from cuda_clinic.emulator.checkers.tally import ELEMENTS_KEPT
from tests.emulator.support import LAUNCHED_ON, Empty, Launched, ints, pointer, upload, zeros


def test_threads_are_numbered_through_the_grid():
    source = "KERNEL(int* x, int* y) { int i = blockIdx.x * 3 + threadIdx.x; atomicAdd(y + i / 2, x[i % 4]); }"
    x, y = Launched(source, 2, 3, x=ints(5), y=zeros(4)).clean().touches
    assert (x.reads.tolist(), x.first_reader.tolist(), x.writes.any()) == ([2, 2, 1, 1, 0], [0, 1, 2, 3, -1], False)
    assert (y.writes.tolist(), y.first_writer.tolist()) == ([2, 2, 2, 0], [0, 2, 4, -1])
    assert y.last_writer.tolist() == [1, 3, 5, -1]


def test_overruns_and_underruns():
    (x,) = Launched("KERNEL(int* x) { x[(int)threadIdx.x - 2] = 1; }", 1, 8, x=zeros(4)).touches
    assert (x.length, x.first_writer.tolist(), x.underruns) == (4, [2, 3, 4, 5, 6, 7], 2)


def test_a_vector_covers_several_elements():
    (x,) = Launched("KERNEL(int4* x) { x[threadIdx.x] = {1, 2, 3, 4}; }", 1, 2, x=Empty(9)).clean().touches
    assert x.last_writer.tolist() == [0] * 4 + [1] * 4 + [-1]


def test_a_table_of_pointers():
    device = Device()
    planes = [upload(device, zeros(3)) for _ in range(2)]
    table = np.array([plane.address for plane in planes], np.uint64)
    run = Launched("KERNEL(int** t) { t[threadIdx.x % 2][threadIdx.x / 2] = 1; }", 1, 4, device=device, t=table)
    assert [each.first_writer.tolist() for each in run.clean().touches[:2]] == [[0, 2, -1], [1, 3, -1]]


def test_a_large_array_keeps_only_its_start():
    source = "KERNEL(int* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }"
    (x,) = Launched(source, 300, 256, x=Empty(76800)).clean().touches
    assert (x.complete, x.length, x.writes.tolist()) == (False, 76800, [1] * ELEMENTS_KEPT)


@pytest.mark.parametrize(
    ("step", "second_start", "warned"), [(2, None, False), (1, None, True), (1, 4, False), (1, 8, True)]
)
def test_reading_between_the_elements_of_a_view(step, second_start, warned):
    device, every_other = Device(), View((7,), (8,), 4)
    x = upload(device, ints(16), "x")
    second = pointer(x.address + second_start, "b", view=every_other) if second_start else 0
    source = "KERNEL(int* a, int* b, int* y, int step) { y[threadIdx.x] = a[threadIdx.x * step]; }"
    first = pointer(x.address, "a", view=every_other)
    run = Launched(source, 1, 7, device=device, a=first, b=second, y=Empty(7), step=step)
    found = {(each.kind, each.severity, each.line) for each in run.findings}
    assert found == ({("layout-mismatch", "warning", LAUNCHED_ON)} if warned else set())


@pytest.mark.parametrize(
    ("byte", "races"), [(0, False), (1, True), (2, False), (4, True), (7, True), (8, False), (9, True)]
)
def test_accesses_of_several_widths_leave_exact_gaps(byte, races):
    device = Device()
    x, stream = upload(device, zeros(16, np.uint8)), device.streams.create(blocking=False)
    device.streams.synchronize()
    source = "KERNEL(char* x) { x[1] = x[9] = 1; ((int*)x)[1] = 2; }"
    Launched(source, 1, 1, device=device, options={"stream": stream}, x=x).clean()
    device.fill(x.address + byte, 0, 1)
    assert [finding.kind for finding in device.findings] == ["stream-race"] * races
