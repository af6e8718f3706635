"""What authors declare, the one reader of answers in notebooks, and the judge: text in, Verdict out."""

from cuda_clinic.exercises.answers import Answers, find_answers, lesson_of
from cuda_clinic.exercises.cases import Case, draw_cases
from cuda_clinic.exercises.cells import Cell, read_notebook, read_text
from cuda_clinic.exercises.compare import compare
from cuda_clinic.exercises.declare import Criterion, Demo, Exercise, Hidden, Lesson, Prediction, Rule, Symptom
from cuda_clinic.exercises.edges.draw import Draw
from cuda_clinic.exercises.inputs import LONGEST_LOOP, crowded, rescaled, spanning, sum_error, wide_and_tall
from cuda_clinic.exercises.judge import judge, judging_backend
from cuda_clinic.exercises.lessons import LessonFolder, bundled, load_lesson, load_lessons
from cuda_clinic.exercises.limits import CountRule, at_most, counted, no_thread_works_alone, uses_shared_memory
from cuda_clinic.exercises.recordings import Recording, load_recordings, recording_for, save_recordings
from cuda_clinic.exercises.rules import shares_the_work
from cuda_clinic.exercises.verdict import CriterionResult, Mismatch, Status, Verdict
from cuda_clinic.magic import Magic, parse_magic

__all__ = [
    "LONGEST_LOOP",
    "Answers",
    "Case",
    "Cell",
    "CountRule",
    "Criterion",
    "CriterionResult",
    "Demo",
    "Draw",
    "Exercise",
    "Hidden",
    "Lesson",
    "LessonFolder",
    "Magic",
    "Mismatch",
    "Prediction",
    "Recording",
    "Rule",
    "Status",
    "Symptom",
    "Verdict",
    "at_most",
    "bundled",
    "compare",
    "counted",
    "crowded",
    "draw_cases",
    "find_answers",
    "judge",
    "judging_backend",
    "lesson_of",
    "load_lesson",
    "load_lessons",
    "load_recordings",
    "no_thread_works_alone",
    "parse_magic",
    "read_notebook",
    "read_text",
    "recording_for",
    "rescaled",
    "save_recordings",
    "shares_the_work",
    "spanning",
    "sum_error",
    "uses_shared_memory",
    "wide_and_tall",
]
