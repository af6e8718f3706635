"""Small traces and results for the display's tests."""

import base64
from xml.etree import ElementTree

import numpy as np
from bs4 import BeautifulSoup

from cuda_clinic.exercises.verdict import Mismatch, Verdict
from cuda_clinic.findings import Access, Layout, Member
from cuda_clinic.trace import Block, Launch, Pointer, Step, Touches, Trace

KERNEL_LAYOUT = Layout(
    "struct Body, in the kernel", 16, (Member("alive", "char", 0, 1), Member("mass", "double", 8, 8))
)
ARRAY_LAYOUT = Layout("the dtype of bodies", 9, (Member("alive", "int8", 0, 1), Member("mass", "float64", 1, 8)))
WRITER = Access("thread 3 of block 0", "write", 1, barriers=2, barrier_before=7)
READER = Access("thread 35 of block 0", "read", 2)


def launch(*pointers, touches=(), grid=(1, 1, 1), block=(1, 1, 1), line=4):
    return Step("launch", line, launch=Launch("work", grid, block, touches=touches), pointers=pointers)


def overwritten_pointer():
    """A kernel is handed a host array; the device's allocation leaks, and the host array is freed."""
    blocks = (
        Block(1, "device", "d_image", 0x7F0000000000, 9, line=1, leaked=True),
        Block(2, "host", "image", 0x55AA00001000, 9, dtype="uint8", shape=(3, 3)),
    )
    bad = Pointer(None, "mat", 2, 0x55AA00001000, fault="host-pointer")
    return Trace(blocks, (Step("allocate", 1, 1, nbytes=9), launch(bad), Step("free", 5, 2, failed=True)))


def particles(n=1970):
    """Each particle points to a list of its own on the host, and each list points back."""
    blocks = [
        Block(0, "device", "d_particles", 0x7F0000000000, 16 * n, line=1),
        Block(1, "host", "particles", 0x1000, 16 * n),
        *(Block(2 + i, "host", f"lists[{i}]", 0x100000 + 1024 * i, 1024) for i in range(n)),
    ]
    inside = [Pointer(0, "neighbours", 2 + i, 0x100000 + 1024 * i, fault="host-pointer") for i in range(n)]
    back = [Pointer(2 + i, "particle", 1, 0x1000, count=128) for i in range(n)]
    steps = (
        Step("allocate", 1, 0),
        Step("copy", 2, 0, 1, 16 * n, pointers=tuple(inside)),
        launch(Pointer(None, "all", 0, 0x7F0000000000), *inside, *back),
    )
    return Trace(tuple(blocks), steps)


def stores(targets, shape, grid=(1, 1, 1), block=None):
    """One launch in which thread t stores to element `targets[t]` of `out`."""
    targets, length = np.asarray(targets), int(np.prod(shape))
    entries = max(length, targets.max() + 1)
    first, last, none = (np.full(entries, -1) for _ in range(3))
    threads = np.arange(targets.size)
    last[targets], first[targets[::-1]] = threads, threads[::-1]
    touches = Touches(1, 4, length, np.bincount(targets, minlength=entries), np.zeros(entries, int), first, last, none)
    step = launch(touches=(touches,), grid=grid, block=block or (targets.size, 1, 1))
    return Trace((Block(1, "device", "out", 0x7F00, 4 * length, 1, "float32", shape),), (step,)), touches


def mismatch(expected, actual, image=False):
    return Mismatch("result", expected, actual, expected != actual, image)


def verdict(status="failed", **fields):
    return Verdict(**{"exercise": "scale", "status": status, "max_points": 2, "backend": "emulator", **fields})


def words(svg):
    """The text in a picture, which must be well-formed."""
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text") if node.text]


def page(html):
    return BeautifulSoup(html, "html.parser")


def pictures_in(html):
    return [base64.b64decode(image["src"].partition(",")[2]).decode() for image in page(html).find_all("img")]
