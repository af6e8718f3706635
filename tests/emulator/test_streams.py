"""Order between streams."""

import random
import sys

import pytest

from cuda_clinic.emulator import Argument, Device
from cuda_clinic.emulator.order import START, Known
from tests.emulator.support import load, pointer, upload, zeros

SOURCE = """
extern "C" __global__ void write(int* x, int first, int step) { x[first + step * threadIdx.x] = 1; }
extern "C" __global__ void read(volatile int* x, int first, int step) { x[first + step * threadIdx.x]; }
extern "C" __global__ void count(int* x, int first, int step) { atomicAdd(x + first + step * threadIdx.x, 1); }
"""


class Bench:
    def __init__(self, blocking=False):
        self.device = Device()
        self.streams = self.device.streams
        self.kernels = load(self.device, SOURCE).kernels
        self.x = upload(self.device, zeros(16), "x")
        self.streams.synchronize()
        self.a, self.b = self.streams.create(blocking), self.streams.create(blocking)
        self.line = 0

    def launch(self, name, stream, first=0, step=1):
        self.line += 1
        arguments = [pointer(self.x.address), Argument(bytes([first])), Argument(bytes([step]))]
        self.device.launch(self.kernels[name], (1, 1, 1), (8, 1, 1), arguments, stream=stream, line=self.line)

    @property
    def races(self):
        return [(each.kind, each.line, *each.related_lines) for each in self.device.findings]


@pytest.mark.parametrize("first", ["write", "read", "count"])
@pytest.mark.parametrize("second", ["write", "read", "count"])
def test_which_pairs_conflict(first, second):
    bench = Bench()
    bench.launch(first, bench.a)
    bench.launch(second, bench.b)
    assert bench.races == ([] if first == second != "write" else [("stream-race", 2, 1)])


@pytest.mark.parametrize(("first", "step", "races"), [(8, 1, 0), (7, 1, 1), (1, 2, 0), (0, 2, 1)])
def test_only_the_same_bytes_conflict(first, step, races):
    bench = Bench()
    bench.launch("write", bench.a, 0, step)
    bench.launch("write", bench.b, first, step)
    assert len(bench.races) == races


def through_a_third_stream(bench):
    third = bench.streams.create(False)
    bench.streams.wait(third, bench.streams.record(bench.a))
    bench.streams.wait(bench.b, bench.streams.record(third))


WAITS = {
    "event": (lambda bench: bench.streams.wait(bench.b, bench.streams.record(bench.a)), 0),
    "chain of events": (through_a_third_stream, 0),
    "host waits for the stream": (lambda bench: bench.streams.synchronize(bench.streams.record(bench.a)), 0),
    "host waits for the device": (lambda bench: bench.streams.synchronize(), 0),
    "event recorded too early": (lambda bench: bench.streams.wait(bench.b, bench.early), 1),
    "the wrong way round": (lambda bench: bench.streams.wait(bench.a, bench.streams.record(bench.b)), 1),
    "host waits for another stream": (lambda bench: bench.streams.synchronize(bench.streams.record(bench.b)), 1),
}


@pytest.mark.parametrize("name", WAITS)
def test_waiting(name):
    bench, (wait, races) = Bench(), WAITS[name]
    bench.early = bench.streams.record(bench.a)
    bench.launch("write", bench.a)
    wait(bench)
    bench.launch("read", bench.b)
    assert len(bench.races) == races


@pytest.mark.parametrize(("blocking", "races"), [(True, 0), (False, 2)])
def test_the_default_stream_orders_only_blocking_streams(blocking, races):
    bench = Bench(blocking)
    for stream in (bench.a, bench.streams.default, bench.b):
        bench.launch("write", stream)
    assert len(bench.races) == races


def test_a_copy_is_one_side_of_a_race():
    bench, host = Bench(), zeros(16)
    bench.launch("write", bench.a)
    bench.device.copy(host.ctypes.data, bench.x.address, 64, line=9)
    assert bench.device.findings[0].details[:2] == [
        "Kernel `write` on line 1 writes `x` in stream 1.",
        "The copy on line 9 reads it in the default stream.",
    ]


def random_work(rng, steps):
    """Random work on real Streams. Yields each of their answers beside the one that plain sets give."""
    streams = Device().streams
    queues = [streams.default, *(streams.create(blocking) for blocking in (True, True, False, False))]
    before, events, works, waited = {queue: set() for queue in queues}, [], [], set()
    for _ in range(steps):
        queue, choice = rng.choice(queues), rng.random()
        if choice < 0.25 and events:
            point, members = rng.choice(events)
            streams.wait(queue, point)
            before[queue] |= members
            continue
        if queue.blocking:
            others = [each for each in queues if each.blocking] if queue is streams.default else [streams.default]
            before[queue] = before[queue].union(*(before[each] for each in others))
        if choice < 0.5:
            events.append((streams.record(queue), set(before[queue])))
        elif choice < 0.55:
            streams.synchronize(streams.record(queue))
            waited |= before[queue]
        else:
            streams.submit(queue, "work", None, [])
            yield from ((queue.last.includes(each), each in before[queue]) for each in works if each not in waited)
            works.append(queue.last)
            before[queue].add(queue.last)
        yield from ((point.is_known(Known.FINISHED), members <= waited) for point, members in events[-4:])


@pytest.mark.parametrize("seed", range(20))
def test_the_order_agrees_with_plain_sets(seed):
    ours, expected = zip(*random_work(random.Random(seed), 150), strict=True)
    assert ours == expected and len(set(expected)) == 2


@pytest.mark.parametrize("pattern", ["waited for", "never waited for", "chained"])
def test_the_work_for_a_stream_does_not_grow_with_their_number(pattern):
    streams, lines = Device().streams, []

    def one_more():
        stream = streams.create(blocking=pattern != "chained")
        streams.submit(streams.default, "work", None, [])
        streams.wait(stream, streams.everything if pattern == "chained" else START)
        streams.submit(stream, "work", None, [])
        if pattern == "waited for":
            streams.synchronize(streams.record(stream))

    def lines_run_after(count):
        for _ in range(count):
            one_more()
        lines.clear()
        previous = sys.gettrace()
        sys.settrace(trace := lambda *_: lines.append(1) or trace)
        one_more()
        sys.settrace(previous)
        return len(lines)

    assert lines_run_after(300) >= lines_run_after(1200) > 0
