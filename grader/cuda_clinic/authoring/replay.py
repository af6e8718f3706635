"""Calls a solution on the judge's inputs in this one process, for compute-sanitizer to watch.

    python -m cuda_clinic.authoring.replay LESSON_FOLDER EXERCISE SEED < solution.py

The code is the author's own, so it needs no worker.
"""

import sys
from typing import Any

from cuda_clinic.exercises import Exercise, LessonFolder, draw_cases, load_lesson

FINISHED = "replay: every call returned"


def replay(lesson: LessonFolder, exercise: Exercise, program: str, seed: int) -> None:
    import cupy

    # The pool rounds sizes up and recycles blocks, which hides overruns and uninitialised reads from the sanitizer.
    cupy.cuda.set_allocator(None)
    names: dict[str, Any] = {"__name__": "solution"}
    exec(compile(program, f"<{exercise.id}>", "exec"), names)
    answer = names[exercise.function]
    for case in draw_cases(lesson, exercise, seed):
        arguments = [argument.unpack() for argument in case.invocation().arguments]
        if exercise.harness:
            exercise.harness(answer, *arguments)
        else:
            answer(*arguments)
        cupy.cuda.runtime.deviceSynchronize()
    print(FINISHED)


if __name__ == "__main__":
    folder, name, number = sys.argv[1:]
    loaded = load_lesson(folder)
    replay(loaded, loaded.exercise(name), sys.stdin.read(), int(number))
