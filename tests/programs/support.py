"""Reading the sample programs."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent


def names(folder):
    return sorted(f"{folder}/{path.stem}" for path in (FOLDER / folder).glob("*.py"))


def source(name):
    return (FOLDER / f"{name}.py").read_text()


def correct_form(name):
    """A clean program, or a faulty one's repaired twin."""
    text = source(name)
    fix = re.search(r"^# fix: (.*) => (.*)\n", text, re.M)
    return text.replace(fix[0], "\n").replace(fix[1], fix[2]) if fix else text


def expectation(text):
    """The line and the kind of the finding that a faulty program marks."""
    marks = ((number, re.search(r"(?:#|//) expect: ([\w-]+)", line)) for number, line in enumerate(text.split("\n"), 1))
    return next((number, mark[1]) for number, mark in marks if mark)
