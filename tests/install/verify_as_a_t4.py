"""Verifies every lesson with the emulator compiling for sm_75, as it does beside Colab's T4. Prints the mistakes.

With --lean it leaves out the wrong fixes and second answers, which test the judge more than the compiler, and are
most of the work. That leaves every demonstration, starter and solution in CuPy, the last on fewer inputs. C++ is built
by the same nvcc as in the other tests, and not by NVRTC 12, so one exercise of each lesson in C++ stands for it.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

from cuda_clinic.authoring import verify
from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.exercises import load_lesson
from cuda_clinic.runner import Runner

sys.path.append(str(Path(__file__).parents[2]))
from tests.lessons.lean import briefly

LEFT_OUT = re.compile(r"wrong fix|second answer|as a script|variant")


class Turing(Runner):
    def execute(self, job, *more, **named):
        return super().execute(replace(job, architecture=job.architecture or 75), *more, **named)


def main():
    verify.Runner = Turing
    lean = "--lean" in sys.argv
    if lean:
        verify._compiler_problem = lambda: "left out"  # so the demonstrations in C++ are skipped
        verify._LessonClaims._gets_its_verdict = briefly("solution")
        attempt = verify._try
        verify._try = lambda claim: None if LEFT_OUT.search(claim[0]) else attempt(claim)
    catalog = Catalog.find(Path(__file__).parents[2])
    tried = 0
    for folder in catalog.lessons():
        exercises = load_lesson(folder).exercises
        chosen = (exercises[0].id,) if lean and all(exercise.cpp for exercise in exercises) else ()
        for outcome in filter(None, verify.verify(catalog, folder, verify.Options(exercises=chosen))):
            tried += not outcome.skipped
            for mistake in outcome.mistakes:
                print(f"{folder.name}, {outcome.subject}: {mistake}", flush=True)
    print(f"{tried} checks")


if __name__ == "__main__":
    main()
