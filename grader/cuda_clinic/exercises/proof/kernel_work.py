"""The calls that the proof needs, and the order in which its parts are tried."""

from collections.abc import Callable, Mapping, Sequence

from cuda_clinic.exercises.assessment import assess
from cuda_clinic.exercises.cases import Case, draw_cases
from cuda_clinic.exercises.compare import compare
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.lessons import LessonFolder
from cuda_clinic.exercises.proof.copying import doubt_from_copying
from cuda_clinic.exercises.proof.doubt import Doubt
from cuda_clinic.exercises.proof.host_work import Comparison, alike
from cuda_clinic.exercises.proof.muted import doubt_from_muted_calls
from cuda_clinic.exercises.proof.twins import differing, draw_sequel, draw_twins, redraw, small_cases
from cuda_clinic.findings import Call, Run
from cuda_clinic.runner import Invocation
from cuda_clinic.trace import Replacement

CallAgain = Callable[[Sequence[Invocation]], Sequence[Call]]
_NOT_SHOWN = "It could not be shown that the kernels do all the work."


def _unproved(reason: str) -> Doubt:
    return Doubt(f"{_NOT_SHOWN} {reason}", certain=False)


class KernelProof:
    def __init__(self, lesson: LessonFolder, exercise: Exercise, cases: Sequence[Case], seed: int) -> None:
        self._exercise, self._cases = exercise, cases
        needed = bool(exercise.computed)
        self._watched = small_cases(cases) if needed else []
        self._redrawn = redraw(exercise, cases, seed)
        strict = needed and lesson.declared.host_only_copies
        self._twins = draw_twins(exercise, cases, self._redrawn) if strict else {}
        self._sequel = draw_sequel(exercise, cases, seed, self._redrawn)
        self._muted = draw_cases(lesson, exercise, seed, draw=1) if needed else []

    def invocations(self) -> tuple[Invocation, ...]:
        """The judged calls, then those on the twins and the sequel, then the muted ones."""
        return (
            *(case.invocation(watched=number in self._watched) for number, case in enumerate(self._cases)),
            *(twin.invocation(watched=True, extra=True) for twin in self._twins.values()),
            *(case.invocation(extra=True, refilled=True) for case in self._sequel),
            *(case.invocation(muted=True) for case in self._muted),
        )

    def doubt(self, calls: Sequence[Call], call_again: CallAgain) -> Doubt | None:
        """`calls` answer `invocations`, and the judged ones were right. `call_again` starts another run."""
        exercise, rest = self._exercise, iter(calls)
        judged, twins, sequel, muted = (
            [(case, next(rest, Call())) for case in cases]  # an extra call may end the process
            for cases in (self._cases, self._twins.values(), self._sequel, self._muted)
        )
        genuine = [  # a twin that mixes two draws may break a promise of the exercise, and so convicts nobody
            (twin, call)
            for number, (twin, call) in zip(self._twins, twins, strict=True)
            if not differing(twin.inputs, self._redrawn[number])
        ]
        if wrong := self._wrong_again([*genuine, *sequel]):
            return wrong
        if not exercise.computed:
            return None
        if not any(call.trace.launches for _, call in judged):
            return Doubt(f"No kernel ran, and this exercise asks for a kernel to compute `{exercise.computed[0]}`.")
        doubt = doubt_from_muted_calls(exercise, muted)
        if doubt and doubt.certain:
            return doubt
        watched = [(case, call) for case, call in judged if call.effects is not None]
        both = [(*judged[number], *twin) for number, twin in zip(self._twins, twins, strict=True)]
        try:
            return doubt_from_copying(exercise, watched) or doubt or self._doubt_from_twins(both, call_again)
        except (ValueError, IndexError, TypeError) as error:  # the record comes from the answer's process
            return _unproved(f"The record of its launches could not be read: {error}")

    def _wrong_again(self, tried: Sequence[tuple[Case, Call]]) -> Doubt | None:
        for case, call in tried:
            found = assess(self._exercise, [case], Run("emulator", calls=(call,)), rules=False)
            if found.doubt or not (call.outputs or call.error) or (call.error or "").startswith("Stopped"):
                break  # a limit of ours
            if found.faults:
                when = "Called again, on other values of the same sizes"
                return Doubt(f"{when}: {found.faults[0].message}", reason=found.faults[0].reason)
        return None

    def _is_right(self, case: Case, call: Call) -> bool:
        return not call.error and compare(self._exercise, case.expected, call.outputs) is None

    def _doubt_from_twins(self, both: Sequence[tuple[Case, Call, Case, Call]], call_again: CallAgain) -> Doubt | None:
        if not both:
            return None
        right = [(case, call, twin, second) for case, call, twin, second in both if self._is_right(twin, second)]
        if 2 * len(right) < len(both):
            return _unproved("The answer did not give the right values for further inputs of the same sizes.")
        recorded = [each for each in right if each[1].effects is not None and each[3].effects is not None]
        if not recorded:
            return _unproved("The answer uses too much device memory, or too many launches, to be followed.")
        compared = [Comparison(self._exercise, *each) for each in recorded if alike(each[1], each[3])]
        if 2 * len(compared) < len(recorded):
            return _unproved("Which kernels are launched, or how, depends on the values in the input.")
        for comparison in reversed(compared):
            if reason := next(comparison.doubts_about_outputs(), None):
                return _unproved(reason)
        return self._doubt_from_swapping(compared, call_again) or self._doubt_from_spoiling(compared, call_again)

    def _call_twins(self, changes: Mapping[int, Sequence[Replacement]], call_again: CallAgain) -> dict[int, Call]:
        """The changes and the calls go by the twin's id. The judged calls come first, to leave the same state."""
        invocations = list(self.invocations()[: len(self._cases)])
        for twin in self._twins.values():
            invocations.append(twin.invocation(watched=True, extra=True, replacements=tuple(changes.get(id(twin), ()))))
        calls = iter(call_again(invocations)[len(self._cases) :])
        return {id(twin): next(calls, Call()) for twin in self._twins.values()}

    def _doubt_from_spoiling(self, compared: Sequence[Comparison], call_again: CallAgain) -> Doubt | None:
        """One twin serves for each output, so that one run does."""
        chosen: dict[str, tuple[Case, Sequence[Replacement]]] = {}
        for each in compared:
            if found := next((pair for pair in each.spoilers() if pair[0] not in chosen), None):
                chosen[found[0]] = each.twin, found[1]
        calls = self._call_twins({id(twin): changes for twin, changes in chosen.values()}, call_again) if chosen else {}
        for name, (twin, _) in chosen.items():
            if compare(self._exercise, {name: twin.expected[name]}, calls[id(twin)].outputs) is None:
                return _unproved(
                    f"`{name}` stays right when the kernels' results for it are spoiled, so the host computes it."
                )
        return None

    def _doubt_from_swapping(self, compared: Sequence[Comparison], call_again: CallAgain) -> Doubt | None:
        """Swap only the device's copies of the inputs, and see whether the results follow them."""
        suspects = {id(each.twin): found for each in compared if (found := list(each.computed_outside()))}
        if not suspects:
            return None
        calls = self._call_twins({key: [change for _, change in found] for key, found in suspects.items()}, call_again)
        for twin in self._twins.values():
            if id(twin) in suspects and not self._is_right(twin, calls[id(twin)]):
                name, _ = suspects[id(twin)][0]
                return _unproved(
                    f"The result depends on {name}, which the host or a library computes from the input for a kernel."
                )
        return None
