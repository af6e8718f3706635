"""The trace: steps, the student's names for blocks, and folded pointers."""

import pytest

from tests.standin.support import emulate, kernel, kinds

TOUCH = kernel("char* p")
NAMES = {
    "overwritten": ("mat = rt.malloc(24); mat = 0", "mat"),
    "converted": ("mat = np.uint64(rt.malloc(24)); mat = 0", "mat"),
    "unpacked": ("a, b = rt.malloc(8), rt.malloc(24); b = 0", "b"),
    "list slot": ("planes = [0, 0]\nfor i in (1,): planes[i] = rt.malloc(24)\nplanes = 0", "planes[1]"),
    "comprehension": ("planes = [cp.empty(n) for n in (1, 3)]", "planes[1]"),
    "dictionary": ("held = {'red': cp.empty(3)}", "held['red']"),
    "attribute": (
        "class Box:\n  def __init__(self): self.data = cp.empty(3)\nbox = Box()\nk = "
        + TOUCH
        + "\nk((1,), (1,), (0,))",
        "box.data",
    ),
    "returned": ("def make(): return cp.empty(3)\nmade = make(); del made", "made"),
    "helper": (
        f"def make(n):\n  p = rt.malloc(n)\n  return p\na = make(8); b = make(24)\n{TOUCH}((1,), (1,), (a,))",
        "b",
    ),
    "reshaped": ("grid = cp.empty(3).reshape(3, 1); del grid", "grid"),
    "temporary": (f"{TOUCH}((1,), (1,), (cp.zeros(3),))", "cp.zeros(3)"),
    "launched": (f"alive = [cp.empty(3)]\nd_mat = alive[0].data.ptr\n{TOUCH}((1,), (1,), (d_mat,))", "d_mat"),
    "no variable": ("ctypes.c_int64().value = rt.malloc(24)", ""),
}


@pytest.mark.parametrize(("program", "name"), NAMES.values(), ids=NAMES)
def test_name(runner, program, name):
    assert [block.name for block in emulate(runner, program).trace.blocks if block.nbytes == 24] == [name]


def test_looking_for_names_keeps_nothing_alive(runner):
    program = f"""
        def main():
            x = cp.zeros(4, "i4")
            address, k = x.data.ptr, {kernel("int* p", "p[i] = 1;")}
            k((1,), (4,), (x,))
            del x
            k((1,), (4,), (address,))
        main()"""
    assert kinds(emulate(runner, program)) == ["error[use-after-free]"]


def test_steps(runner):
    program = f"""
        image = np.zeros((2, 3), "u1")
        mat = rt.malloc(6)
        rt.memcpy(mat, image.ctypes.data, 6, rt.memcpyHostToDevice)
        {kernel("char* mat", "mat[i] = 1;")}((1,), (4,), (mat,))
        rt.deviceSynchronize()
        rt.free(mat)
        rt.free(image.ctypes.data)"""
    trace = emulate(runner, program).trace
    name = {block.id: block.name for block in trace.blocks} | {None: None}
    assert [(step.action, step.line, name[step.block], name[step.source], step.failed) for step in trace.steps] == [
        ("allocate", 3, "mat", None, False),
        ("copy", 4, "mat", "image", False),
        ("launch", 5, None, None, False),
        ("wait", 6, None, None, False),
        ("free", 7, "mat", None, False),
        ("free", 8, "image", None, True),
    ]
    assert [(block.space, block.dtype, block.shape) for block in trace.blocks] == [
        ("device", "uint8", (2, 3)),
        ("host", "uint8", (2, 3)),
    ]
    assert trace.launches[0].touches[0].writes.tolist() == [1, 1, 1, 1, 0, 0]


def arrows(trace, action):
    name = {block.id: block.name for block in trace.blocks} | {None: None}
    step = [step for step in trace.steps if step.action == action][-1]
    return [(name[each.source], each.label, name[each.target], each.count, each.fault) for each in step.pointers]


def test_pointers_of_1970_particles_fold_into_three_arrows(runner):
    structs = "struct P; struct N { P* particle; float d; }; struct P { float mass; N* neighbours; };"
    program = f"""
        particles = np.zeros(1970, np.dtype([("mass", "f4"), ("neighbours", "i8")], align=True))
        neighbours = np.zeros((1970, 128), np.dtype([("particle", "i8"), ("d", "f4")], align=True))
        neighbours["particle"] = particles.ctypes.data + np.arange(128) * particles.itemsize
        d_neighbours = cp.asarray(neighbours)
        particles["neighbours"] = d_neighbours.data.ptr + np.arange(1970) * neighbours.strides[0]
        d_particles = cp.asarray(particles)
        {kernel("P* all", before=structs)}((1,), (1,), (d_particles,))"""
    assert arrows(emulate(runner, program).trace, "launch") == [
        (None, "all", "d_particles", 1, ""),
        ("d_particles", "neighbours", "d_neighbours", 1970, ""),
        ("d_neighbours", "particle", "particles", 1970 * 128, "host-pointer"),
    ]


def test_pointers_in_a_struct_by_value(runner):
    program = f"""
        host, gone = np.zeros(2), rt.malloc(8)
        rt.free(gone)
        pair = np.array([(host.ctypes.data, gone)], "i8,i8")
        {kernel("Pair pair", before="struct Pair { double *a, *b; };")}((1,), (1,), (pair,))"""
    assert arrows(emulate(runner, program).trace, "launch") == [
        (None, "pair.a", "host", 1, "host-pointer"),
        (None, "pair.b", "gone", 1, "use-after-free"),
    ]


def test_device_pointers_that_come_back_to_the_host_are_marked(runner):
    program = "plane = cp.zeros(2)\ntable = cp.asarray([plane.data.ptr] * 2)\nback = table.get()"
    assert arrows(emulate(runner, program).trace, "copy") == [("back", "", "plane", 2, "device-pointer-on-host")]


def test_numbers_are_not_taken_for_pointers(runner):
    assert arrows(emulate(runner, "x = cp.asarray(np.arange(1000) * 1_000_003)").trace, "copy") == []


def test_numbers_that_a_kernel_follows_are_wild_pointers(runner):
    program = f"m = cp.ones((2, 2), 'f4')\n{kernel('float** rows', 'rows[0][0] = 1;')}((1,), (1,), (m,))"
    assert arrows(emulate(runner, program).trace, "launch")[-1] == ("m", "", None, 2, "invalid-pointer")


def test_the_hosts_access_to_device_memory_is_a_step_and_ends_without_leaks(runner):
    run = emulate(runner, "table = rt.malloc(8)\nctypes.c_int64.from_address(table).value = rt.malloc(8)")
    assert kinds(run) == ["error[device-pointer-on-host]"]
    assert (run.trace.steps[-1].action, run.trace.steps[-1].block) == ("access", run.trace.blocks[0].id)


def test_the_hosts_access_records_what_its_arrays_hold_by_then(runner):
    program = """
        plane = cp.zeros(2)
        table = cp.asarray([plane.data.ptr] * 3)
        dropped = table.get()
        back = dropped.copy()
        del dropped
        back[0] = back.ctypes.data
        ctypes.c_int64.from_address(int(back[1])).value
    """
    assert arrows(emulate(runner, program).trace, "access") == [
        ("back", "", "back", 1, ""),
        ("back", "", "plane", 2, "device-pointer-on-host"),
    ]


def test_a_long_run_keeps_its_launches_and_failures(runner):
    program = f"""
        for _ in range(500):
            rt.free(rt.malloc(8))
        {TOUCH}((1,), (1,), (0,))
        rt.free(8)"""
    trace = emulate(runner, program).trace
    assert (len(trace.steps), trace.omitted_steps) == (202, 800)
    assert [(step.action, step.failed) for step in trace.steps[-2:]] == [("launch", False), ("free", True)]
