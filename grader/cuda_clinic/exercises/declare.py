"""What a lesson's author declares in `exercises.py`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from cuda_clinic.exercises.edges.draw import EdgeInputs
from cuda_clinic.findings import Kind
from cuda_clinic.trace import Trace

Language = Literal["python", "cpp"]
Inputs = Callable[[np.random.Generator], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class Rule:
    """Something that each judged call must do besides returning the right values."""

    id: str  # a wrong fix names it as "rule:ID"
    message: str  # what the student reads when it is broken
    holds: Callable[[Trace, Mapping[str, Any]], bool]  # given the call's trace and its inputs
    on_edge_inputs: bool = field(default=False, kw_only=True)  # True if it must hold for every size and value


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """A share of an exercise's points. An answer earns all of it or none.

    It is earned when the answer passes on the criterion's inputs as it would pass a whole exercise: the values are
    right, the emulator finds no error, the kernels did the work, and the exercise's own requirements hold. Criteria
    that have the same `inputs` share one run. Each other group of inputs runs in a new process.
    """

    id: str
    title: str  # what the student reads in the list of criteria
    points: float
    inputs: Inputs | None = None  # None is the exercise's `inputs`, with its large, sampled and edge inputs
    edge_inputs: EdgeInputs | None = None  # to go with its own `inputs`, for every criterion that has those
    rules: tuple[Rule, ...] = ()
    # A finding of these kinds, on any criterion's inputs, fails this criterion. It fails no criterion that leaves
    # the kind out, as long as the values are still right.
    free_of: tuple[Kind, ...] = ()
    needs: tuple[str, ...] = ()  # earlier criteria, without which this one earns nothing
    hidden: bool = False  # grading also tries the `Hidden` that the lesson's private part has for it


@dataclass(frozen=True, kw_only=True)
class Hidden:
    """More inputs for a criterion. `HIDDEN` in a lesson's `private/hidden.py` is a tuple of these."""

    exercise: str
    criterion: str
    inputs: Inputs
    rules: tuple[Rule, ...] = ()  # for these inputs, besides the criterion's own


@dataclass(frozen=True, kw_only=True)
class Exercise:
    """One graded function.

    `inputs` yields one dictionary for each call, small and awkward sizes first. Its values (NumPy arrays, NumPy
    scalars, numbers, strings) are passed in order to the answer, and by name to `reference`. Both return one array
    or number, or a tuple of them, named by `outputs`. The answer may return CuPy arrays in place of NumPy's.

    Pointers cannot cross processes, so an exercise about them has a `harness`. It runs in the worker as
    `harness(answer, *inputs)`, builds what the answer needs, calls it, and returns plain outputs. It rejects what
    the answer did by raising `AssertionError` with a message for the student. It must be a top-level function, and
    imports `cupy` in its body. Only it and the top-level names that it uses reach the worker.

    No fixed size exposes every fixed grid. So when an answer's grid was the same for every input, the judge calls
    `large_inputs(rng, n)`, with `n` one more than that grid's threads. It yields inputs with at least `n` elements
    along each axis in turn, or none if the exercise allows no such size.

    Every block of every launch is checked in full for those inputs. `sampled_inputs` yields ones that are too large
    for that, and test values and addresses.

    `edge_inputs(draw)` describes every input that the text allows: it returns one, made from the sizes and values that
    a `Draw` picks. An answer that has passed the others is then called on about a hundred of them.
    """

    id: str
    title: str
    function: str
    points: float
    inputs: Inputs
    reference: Callable[..., Any]
    hints: tuple[str, ...] = ()  # Markdown: a question, the concept, the place
    explanation: str = ""  # Markdown, shown after passing
    outputs: tuple[str, ...] = ("result",)
    kernel_outputs: tuple[str, ...] | None = None  # the outputs that the answer's kernels must compute; None is all
    kernel_only_copies: bool = False  # True where the expected output may rightly be on the device before a launch
    harness: Callable[..., Any] | None = None
    cpp: str = ""  # for an answer in CUDA C++, its function's declaration; such an exercise needs a harness
    gpus: int = 1  # for C++, of the emulated machine. The harness reads `answer.gpus`, which is 1 on a real one
    rules: tuple[Rule, ...] = ()
    forbid: tuple[Kind, ...] = ()  # warnings that fail this exercise, because it is about them
    rtol: float = 1e-5  # for floating-point outputs; integers must match exactly
    atol: float = 0.0
    images: bool = False  # show two- and three-dimensional values as images
    debug_pass: bool = False  # also look for findings in unoptimised (-G) code
    exact_dtype: bool = False  # each output must have the reference's dtype
    any_architecture: bool = False  # the answer must also pass on emulated GPUs of other generations
    large_inputs: Callable[[np.random.Generator, int], Iterable[Mapping[str, Any]]] | None = None
    sampled_inputs: Inputs | None = None
    edge_inputs: EdgeInputs | None = None
    edge_count: int = 72  # how many of them combine sizes and patterns; make it less where each call is slow
    # Called as `reference` is, for edge inputs, whose terms may cancel. What it gives takes the place of `atol`.
    rounding_error: Callable[..., Any] | None = None
    # The exceptions to a lesson's `host_only_copies`.
    host_prepares: tuple[str, ...] = ()  # the input arrays from which the host may compute, such as links or offsets
    host_finishes: tuple[str, ...] = ()  # the outputs whose last small step may be on the host, such as a final sum
    criteria: tuple[Criterion, ...] = ()  # how the points are split; with none, an answer earns all or nothing

    @property
    def tolerated(self) -> tuple[Kind, ...]:
        """The kinds of finding that cost only the criteria that name them."""
        return tuple(dict.fromkeys(kind for criterion in self.criteria for kind in criterion.free_of))

    @property
    def language(self) -> Language:
        """What the answer is written in."""
        return "cpp" if self.cpp else "python"

    @property
    def computed(self) -> tuple[str, ...]:
        """The outputs that the answer's kernels must compute."""
        return self.outputs if self.kernel_outputs is None else self.kernel_outputs


@dataclass(frozen=True)
class Symptom:
    """What a demonstration must show on one back end."""

    prints: str = ""  # a regular expression to find in its output
    error: str | None = None  # a regular expression to find in the error that ends it; None when it ends normally
    finds: tuple[Kind, ...] = ()  # exactly the kinds of its findings; the GPU's and legacy's are not compared


@dataclass(frozen=True)
class Demo:
    """A `%%cuda ID` cell and the symptom that `clinic verify` proves it shows."""

    id: str
    emulator: Symptom
    gpu: Symptom | None = None  # None when the GPU shows what the emulator does
    legacy: Symptom | None = None  # for a cell that runs there
    sanitizer: str = ""  # for a cell with `--sanitize`: a regular expression to find in what the tools print


@dataclass(frozen=True)
class Prediction:
    """A question to answer before running a cell. All of its text is Markdown."""

    id: str
    question: str
    choices: tuple[str, ...]
    answer: int  # the index of the right choice
    reveal: str


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The value of `LESSON` in a lesson's `exercises.py`."""

    title: str
    summary: str  # one sentence for the syllabus
    minutes: int
    exercises: tuple[Exercise, ...]
    demos: tuple[Demo, ...] = ()
    predictions: tuple[Prediction, ...] = ()
    core: bool = False  # part of the short path through the course
    symptoms_first: bool = False  # a diagnosis is shown only once the student has named the fault
    host_only_copies: bool = False  # outside its kernels, an answer may only convert, pack and reshape its data
    files: tuple[str, ...] = ()  # the data files that an answer may open: paths or patterns in the lesson's folder


def check_id(exercise: str) -> str:
    """The grade id of an exercise's test cell."""
    return f"check-{exercise}"
