"""Lesson 05: pointers inside structs must be rebased in both directions, or replaced by indices.

The inputs describe links by index. Each harness turns them into host pointers beside the answer.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import LONGEST_LOOP, Demo, Draw, Exercise, Lesson, Prediction, Rule, Symptom, sum_error
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
Answer = Callable[..., Any]

PAIRED = np.dtype([("mass", "f4"), ("density", "f4"), ("nearest", "i8")])
NEIGHBOUR = np.dtype([("particle", "i8"), ("distance", "f4"), ("weight", "f4")])
PARTICLE = np.dtype([("mass", "f4"), ("density", "f4"), ("pressure", "f4"), ("count", "i4"), ("neighbours", "i8")])
NODE = np.dtype([("threshold", "f4"), ("value", "f4"), ("left", "i8"), ("right", "i8")])
NOBODY = -1  # the index that stands for a null pointer
STALE = 7.5  # a result of an earlier step
FORUM_SIZE = (1970, 128)
DEEPEST = 100  # levels of a tree
SEGFAULT = "(?i)segmentation fault"


def masses(rng: np.random.Generator, n: int) -> np.ndarray:
    """All different, so that no list has two heaviest neighbours. About half are below 1."""
    return ((1 + rng.permutation(n) + rng.uniform(0, 0.5, n)) * 2 / n).astype(np.float32)


def pairs(rng: np.random.Generator, sizes: Sizes = (3, 2, 64, 65, 1025)) -> Inputs:
    for n in sizes:
        yield {"mass": masses(rng, n), "nearest": (np.arange(n) + rng.integers(1, n, n)) % n}


def cloud(rng: np.random.Generator, n: int, most: int) -> dict[str, np.ndarray]:
    """Particle `i` has the neighbours `others[i]`, and keeps them in row `rows[i]` of the lists."""
    counts = rng.integers(1, most + 1, n)
    counts[rng.choice(n, 2, replace=False)] = 0, most
    steps = rng.permuted(np.tile(np.arange(1, most + 1), (n, 1)), axis=1)
    others = np.where(np.arange(most) < counts[:, None], (np.arange(n)[:, None] + steps) % n, NOBODY)
    return {
        "mass": masses(rng, n),
        "others": others.astype(np.int32),
        "weights": rng.uniform(0.5, 2, (n, most)).astype(np.float32),
        "rows": np.roll(np.arange(n), rng.integers(1, n)),
    }


def small_clouds(rng: np.random.Generator, sizes: Shapes = ((4, 3), (9, 1), (64, 5), (130, 128), (1025, 2))) -> Inputs:
    for n, most in sizes:
        yield cloud(rng, n, most)


def clouds_up_to_the_forums(rng: np.random.Generator) -> Inputs:
    return small_clouds(rng, ((4, 3), (9, 1), (65, 5), FORUM_SIZE))


def tree(rng: np.random.Generator, leaves: int, root_at: int, chain: bool = False) -> dict[str, Any]:
    """A tree that splits the range from -1 to 1. In a `chain`, every left child is a leaf."""
    size = 2 * leaves - 1
    places = [root_at, *rng.permutation(np.delete(np.arange(size), root_at))]
    thresholds, children = np.zeros(size, np.float32), np.full((size, 2), NOBODY)

    def grow(cuts: np.ndarray) -> int:
        node = int(places.pop(0))
        if cuts.size:
            split = 0 if chain else rng.integers(cuts.size)
            thresholds[node] = cuts[split]
            children[node] = grow(cuts[:split]), grow(cuts[split + 1 :])
        return node

    root = grow(np.sort(rng.uniform(-0.9, 0.9, leaves - 1)))
    return {"thresholds": thresholds, "values": masses(rng, size), "children": children, "root": root}


def with_samples(rng: np.random.Generator, nodes: dict[str, Any], n: int) -> dict[str, Any]:
    """Every fourth sample equals a threshold, and as many are just below one."""
    samples = rng.uniform(-1, 1, n).astype(np.float32)
    near = rng.choice(nodes["thresholds"], samples[1::4].size)
    samples[1::4] = near * (1 - np.sign(near) * 2.0**-23)  # a leaf's 0 stays 0: a GPU may flush the float below it
    samples[0] = 1  # it goes right at every node
    samples[3::4] = rng.choice(nodes["thresholds"], samples[3::4].size)
    return nodes | {"samples": samples}


def trees_and_samples(rng: np.random.Generator) -> Inputs:
    for leaves, root_at, n in ((3, 2, 5), (1, 0, 3), (8, 14, 64), (520, 0, 1025)):
        yield with_samples(rng, tree(rng, leaves, root_at), n)
    chain = tree(rng, DEEPEST + 2, 7, chain=True)
    yield with_samples(rng, chain | {"root": int(chain["children"][7, 1])}, 65)  # the root has a parent


def pointers_into(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.where(indices == NOBODY, 0, array.ctypes.data + indices.astype(np.int64) * array.strides[0])


def indices_into(array: np.ndarray, pointers: np.ndarray, field: str, name: str) -> np.ndarray:
    """Where pointers lead, found without following them."""
    indices, remainders = np.divmod(pointers - array.ctypes.data, array.strides[0])
    astray = (indices < 0) | (indices >= len(array)) | (remainders != 0)
    if astray.any():
        raise AssertionError(
            f"The host cannot follow {astray.sum()} of the {astray.size} `{field}` pointers in use. "
            f"One holds {pointers[astray][0]:#x}, which is not the address of any `{name}[i]`: "
            f"the host's `{name}` has {array.nbytes} bytes, from {array.ctypes.data:#x}."
        )
    return indices


def call_keeping(pointers: Mapping[str, np.ndarray], answer: Answer, *arguments: Any) -> Any:
    """Call an answer that must leave the caller's pointers as they are."""
    before = {field: values.copy() for field, values in pointers.items()}
    result = answer(*arguments)
    for field, values in pointers.items():
        if not np.array_equal(values, before[field]):
            raise AssertionError(f"The caller's `{field}` pointers were changed, and the host still needs them.")
    return result


def linked(
    mass: np.ndarray, others: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    particles, lists = np.zeros(mass.size, PARTICLE), np.zeros(others.shape, NEIGHBOUR)
    particles["mass"], particles["count"] = mass, (others != NOBODY).sum(axis=1)
    particles["neighbours"] = pointers_into(lists, rows)
    if mass.size > 4:  # a simulation leaves old results, and old entries after the end of a list
        particles["density"], particles["pressure"] = STALE, STALE
        others = np.where((others == NOBODY) & (rows[:, None] % 2 == 0), 0, others)
    lists["particle"][rows], lists["weight"][rows] = pointers_into(particles, others), weights
    return particles, lists


def with_pairs(answer: Answer, mass: np.ndarray, nearest: np.ndarray) -> Any:
    particles = np.zeros(mass.size, PAIRED)
    particles["mass"], particles["nearest"] = mass, pointers_into(particles, nearest)
    particles["density"] = STALE if mass.size > 4 else 0
    return call_keeping({"nearest": particles["nearest"]}, answer, particles)


def with_lists(answer: Answer, *inputs: np.ndarray) -> Any:
    particles, lists = linked(*inputs)
    pointers = {"neighbours": particles["neighbours"], "particle": lists["particle"]}
    return call_keeping(pointers, answer, particles, lists)


def there_and_back(answer: Answer, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    particles, lists = linked(*inputs)
    lists["distance"] = np.arange(lists.shape[1])  # so that each entry tells where it began
    weights, before = lists["weight"].copy(), particles.copy()
    answer(particles, lists)
    rows = indices_into(lists, particles["neighbours"], "neighbours", "lists")
    used = np.arange(lists.shape[1]) < particles["count"][:, None]
    others = np.full(lists.shape, NOBODY, np.int32)
    others[used] = indices_into(particles, lists["particle"][rows][used], "particle", "particles")
    began = lists["distance"].astype(int) % lists.shape[1]
    if not np.array_equal(np.take_along_axis(weights, began, 1)[rows][used], lists["weight"][rows][used]):
        raise AssertionError("A `distance` is no longer with its `weight`. Each entry of a list must move as a whole.")
    for field in ("mass", "pressure", "count"):
        if not np.array_equal(particles[field], before[field]):
            raise AssertionError(f"The particles' `{field}` was changed.")
    return particles["density"].copy(), others, np.where(used, lists["weight"][rows], 0)


def with_tree(
    answer: Answer, thresholds: np.ndarray, values: np.ndarray, children: np.ndarray, root: int, samples: np.ndarray
) -> Any:
    nodes = np.zeros(values.size, NODE)
    nodes["threshold"], nodes["value"] = thresholds, values
    nodes["left"], nodes["right"] = pointers_into(nodes, children).T
    pointers = {side: nodes[side] for side in ("left", "right")}
    result = call_keeping(pointers, answer, nodes, nodes.ctypes.data + root * NODE.itemsize, samples)
    if not np.array_equal([nodes["threshold"], nodes["value"]], [thresholds, values]):
        raise AssertionError("The caller's `nodes` were changed. Leave them as they were.")
    return result


def neighbouring_masses(mass: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(others == NOBODY, 0, mass[others])


def densities(mass: np.ndarray, others: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (neighbouring_masses(mass, others) * weights).sum(axis=1)


def stepped(mass: np.ndarray, others: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    order = np.indices(others.shape)[1]
    heaviest = neighbouring_masses(mass, others).argmax(axis=1)
    order[np.arange(mass.size), heaviest], order[:, 0] = 0, heaviest
    swapped = (np.take_along_axis(field, order, 1) for field in (others, np.where(others == NOBODY, 0, weights)))
    return densities(mass, others, weights, rows), *swapped


def predictions(
    thresholds: np.ndarray, values: np.ndarray, children: np.ndarray, root: int, samples: np.ndarray
) -> np.ndarray:
    nodes = np.full(samples.size, root)
    while (inner := children[nodes, 0] != NOBODY).any():
        sides = (samples >= thresholds[nodes]).astype(int)
        nodes = np.where(inner, children[nodes, sides], nodes)
    return values[nodes]


def stores_no_device_address(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """A host pointer that is sent along and never followed does no harm, so it is allowed."""
    on_device = {block.id for block in trace.blocks if block.space != "host"}
    reachable = (pointer for step in trace.steps if step.launch for pointer in step.pointers)
    return not any(pointer.source is not None and pointer.target in on_device for pointer in reachable)


def any_pairs(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    return {"mass": draw.array(n, np.float32), "nearest": draw.array(n, np.int64, 0, n - 1)}


def any_cloud(draw: Draw, distinct: bool = False) -> dict[str, Any]:
    """With `distinct`, the masses are positive and differ, and no list names a particle twice."""
    n, most = draw.shape(high=(None, 128), usual=(None, 17))
    mass, others = draw.array(n, np.float32), draw.array((n, most), np.int32, 0, n - 1)
    if distinct:
        mass = np.sort(masses(draw.rng, n))[np.argsort(mass)] * np.float32(2.0 ** draw.integer(-25, 35))
        others = (others[:, :1] + draw.rng.permutation(min(most, n))[np.arange(most) % n]) % n
    counts = draw.array(n, np.int32, 0, min(most, n) if distinct else most)
    return {
        "mass": mass,
        "others": np.where(np.arange(most) < counts[:, None], others, NOBODY).astype(np.int32),
        "weights": draw.array((n, most), np.float32),
        "rows": np.argsort(draw.array(n, np.int32), kind="stable"),
    }


def any_tree(draw: Draw) -> dict[str, Any]:
    leaves = draw.size(high=DEEPEST + 1, usual=33)
    root_at = draw.integer(0, 2 * leaves - 2)
    nodes = tree(draw.rng, leaves, root_at, chain=draw.choice([True, False, False]))
    if draw.choice([True, False]):
        nodes |= {"thresholds": -nodes["thresholds"], "children": nodes["children"][:, ::-1].copy()}
    size = 2 * leaves - 1
    thresholds = draw.choice([nodes["thresholds"], nodes["thresholds"], draw.array(size, np.float32)])
    root = draw.choice([root_at, root_at, root_at, int(draw.rng.integers(size))])
    samples = draw.array(draw.size(), np.float32, near=thresholds)
    return nodes | {"thresholds": thresholds, "values": draw.array(size, np.float32), "root": root, "samples": samples}


def density_error(mass: np.ndarray, others: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return sum_error(neighbouring_masses(mass, others) * weights, axis=1)


EXERCISES = (
    Exercise(
        id="neighbours-one-level",
        title="Rebase one level",
        function="pair_densities",
        points=2,
        inputs=pairs,
        edge_inputs=any_pairs,
        harness=with_pairs,
        reference=lambda mass, nearest: mass + mass[nearest],
        large_inputs=lambda rng, n: pairs(rng, [n]),
        host_prepares=("nearest",),
        hints=(
            "A particle's `nearest` is 32 bytes past the start of `particles`. Where is that same neighbour on the "
            "device?",
            "The array moves as a whole, so every pointer into it must move by the same number of bytes: the "
            "distance from the old base to the new one.",
            "Between `cp.empty` and `.set`, both bases are known, as `.ctypes.data` and `.data.ptr`. Make a copy of "
            "the particles there, change its `nearest` field, and send that.",
        ),
        explanation=(
            "Each pointer kept its offset and changed its base. The staging copy is host memory "
            "full of addresses that the host must not follow, and it becomes sound only when it lands in "
            "`d_particles`. That is why the allocation had to come first: `cp.asarray` would have chosen a new "
            "address after the pointers were fixed."
        ),
    ),
    Exercise(
        id="neighbours-two-levels",
        title="Rebase two levels",
        function="densities",
        points=3,
        inputs=clouds_up_to_the_forums,
        edge_inputs=any_cloud,
        rounding_error=density_error,
        harness=with_lists,
        reference=densities,
        rtol=1e-4,
        large_inputs=lambda rng, n: small_clouds(rng, [(n, 2)]),
        host_prepares=("others", "rows"),
        hints=(
            "`me.neighbours[k].particle->mass` follows two stored pointers. Which array holds each, and which array "
            "does each point into?",
            "A pointer is rebased by the distance that its *target* has moved. Where the pointer itself is kept makes "
            "no difference, and the two arrays have moved by different distances.",
            "`lists` is sent as it is. It needs a staging copy of its own, and its `particle` field needs a different "
            "pair of bases from the one that the starter uses.",
        ),
        explanation=(
            "The two arrays point into each other, so each is rebased with the *other's* bases. With both allocated "
            "first, the cycle is no obstacle and the copies can go in either order. Unused entries may hold nonsense "
            "afterwards, which is harmless here, because `count` stops the kernel before it reaches them."
        ),
    ),
    Exercise(
        id="neighbours-indices",
        title="From pointers to indices",
        function="densities_by_index",
        points=2,
        inputs=lambda rng: [*small_clouds(rng), cloud(rng, 66_000, 1)],  # more than a 16-bit index can name
        edge_inputs=any_cloud,
        rounding_error=density_error,
        harness=with_lists,
        reference=densities,
        rtol=1e-4,
        rules=(
            Rule(
                "no-pointers",
                "An array on the device holds device addresses. This exercise asks for indices in their place.",
                stores_no_device_address,
            ),
        ),
        large_inputs=lambda rng, n: small_clouds(rng, [(n, 2)]),
        host_prepares=("others", "rows"),
        hints=(
            "Print `other` for the example. There are three particles: which numbers should you see?",
            "The difference between two addresses counts bytes. An index counts elements, and a dtype's `.itemsize` "
            "says how many bytes one element takes.",
            "Both `first` and `other` are still offsets. They lead into different arrays, whose elements are not the "
            "same size.",
        ),
        explanation=(
            "An index is an offset divided by the size of an element. It depends neither on where the array is nor "
            "on what else its elements hold, which is why an index into `particles` also works for the plain array "
            "of masses. A program that keeps indices from the start needs no conversion at all."
        ),
    ),
    Exercise(
        id="neighbours-return",
        title="The trip back",
        function="step",
        points=3,
        inputs=small_clouds,
        edge_inputs=lambda draw: any_cloud(draw, distinct=True),
        rounding_error=lambda **cloud: (density_error(**cloud), 0, 0),
        harness=there_and_back,
        reference=stepped,
        outputs=("density", "neighbours", "weights"),
        kernel_outputs=("density",),  # most of each list is rightly as it was
        rtol=1e-4,
        large_inputs=lambda rng, n: small_clouds(rng, [(n, 2)]),
        host_prepares=("others", "rows"),
        hints=(
            "How many fields are rebased before the launch, and how many after it?",
            "A copy back to the host is as shallow as a copy to the device. This time the old base is the device's, "
            "and the new one is the host's.",
            "Something is missing at the end of `step`. The entries in `lists` point to particles, and they must lead "
            "into the caller's own array.",
        ),
        explanation=(
            "The way back now mirrors the way out, field for field. Saving the old pointers and putting them back "
            "would have stopped the crash but undone the kernel's swaps, whereas rebasing keeps whichever particle "
            "each entry now names."
        ),
    ),
    Exercise(
        id="neighbours-tree",
        title="A decision tree",
        function="predictions",
        points=3,
        inputs=trees_and_samples,
        edge_inputs=any_tree,
        harness=with_tree,
        reference=predictions,
        large_inputs=lambda rng, n: [with_samples(rng, tree(rng, min(n, LONGEST_LOOP) // 2 + 2, 3), n)],
        host_prepares=("children",),
        hints=(
            "Print `staged` just before it is sent. How would the kernel recognise a leaf?",
            "Rebasing is for pointers *into the array that moves*. Null points into no array, and has to mean the "
            "same on both sides.",
            "The loop over the two sides shifts every node's pointer. Choose which to shift, with a mask or with "
            "`np.where`, by what they held at first.",
        ),
        explanation=(
            "Null plus a shift is neither null nor the address of anything, so the starter walked straight through "
            "each leaf. For the particles it did no harm, because a count said which entries to follow. Here only "
            "the pointer says so. Indices need the same care: 0 is a real node, so use -1 for none."
        ),
    ),
)

DEMOS = (
    Demo("forum-program", emulator=Symptom(error="cudaErrorIllegalAddress", finds=("host-pointer",))),
    Demo(
        "miracle-cures",
        emulator=Symptom(
            prints=r"by_value: no error, density 0.0\nint_times_zero: no error, density 0.0\n"
            r"float_times_zero: cudaErrorIllegalAddress",
            finds=("host-pointer",),
        ),
    ),
    Demo("assign-from-the-host", emulator=Symptom(error=SEGFAULT, finds=("device-pointer-on-host",))),
    Demo("copy-on-the-host", emulator=Symptom(prints=r"the original: \[32  0 16\]")),
    Demo(
        "last-post",
        emulator=Symptom(prints=r"neighbour 10 is at +0x\w+\s*\Z", error=SEGFAULT, finds=("device-pointer-on-host",)),
    ),
    Demo(
        "nan-candidate",
        emulator=Symptom(prints=r"density is NaN: \[7\]\n.*pressure is NaN: +[1-9]", finds=("race",)),
        gpu=Symptom(prints=r"density is NaN: \[7\]"),
    ),
    Demo(
        "nan-without-the-race",
        emulator=Symptom(prints=r"density is NaN: \[7\]\n.*pressure is NaN: +128\b", finds=("non-finite",)),
    ),
    Demo(
        "cpp-broken",
        emulator=Symptom(prints="1970 of 1970 densities are wrong", error="status 1", finds=("host-pointer",)),
    ),
    Demo("cpp-fixed", emulator=Symptom(prints=r"\b0 of 1970 densities are wrong")),
)

PREDICTIONS = (
    Prediction(
        "room-for-neighbours",
        "The allocation is 128 times the size of the particles, and the particles are copied into it. "
        "Where does `particles[0].neighbours` point when the kernel reads it?",
        (
            "Into the spare room",
            "To a copy of the list that `memcpy` made",
            "To the list on the host",
            "Nowhere: it is 0",
        ),
        answer=2,
        reveal="`memcpy` copies bytes and does not know which are pointers. The number arrives unchanged.",
    ),
    Prediction(
        "miracle-cures",
        "All three kernels below mention the same host pointer. Which of them fault?",
        ("All three", "The two that multiply by zero", "Only `float_times_zero`", "None"),
        answer=2,
        reveal="Only one of them still has the load once it is compiled. See what the other two achieve.",
    ),
    Prediction(
        "assign-to-the-field",
        "Host code runs `d_particles[0].neighbours = d_lists;`. Both are device addresses. What happens?",
        ("The particle now points to the lists", "A later CUDA call returns an error", "The host crashes"),
        answer=2,
        reveal="The value is right. But an assignment is a store, made by whoever runs it, and this one is the host's.",
    ),
    Prediction(
        "pointers-in-a-copy",
        "The particles in a NumPy array point to one another. After `copy = original.copy()`, where do the pointers "
        "in `copy` lead?",
        ("Into `copy`", "Into `original`"),
        answer=1,
        reveal="They are the same numbers as before. On the host that is a quiet bug, since both arrays can be read.",
    ),
    Prediction(
        "back-on-the-host",
        "Both arrays are copied back, and every `neighbours` is restored. The host evaluates "
        "`particles[1966].neighbours[10].particle->mass`. Which step fails?",
        ("Reading `particles[1966].neighbours`", "Reading `neighbours[10].particle`", "Reading `particle->mass`"),
        answer=2,
        reveal="The host can reach the entry and read the pointer in it. It is following that pointer that fails.",
    ),
    Prediction(
        "who-sees-the-nan",
        "Particle 7's density is NaN, and 128 particles have it as a neighbour. On a GPU, how many pressures are NaN?",
        ("None", "Exactly 1", "Exactly 128", "Up to 128: the program does not determine it"),
        answer=3,
        reveal="A thread gets the NaN only if particle 7's thread has already stored it, and nothing makes it wait.",
    ),
    Prediction(
        "two-launches",
        "With the densities in one launch and the pressures in the next, how many pressures are NaN?",
        ("None", "Exactly 128", "It still varies"),
        answer=1,
        reveal="Every reader now sees the finished density, and the finished density is NaN.",
    ),
)

LESSON = Lesson(
    title="Neighbours who stayed at home",
    summary="Pointers inside structs must be rebased in both directions, or replaced by indices.",
    minutes=90,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
