"""The templates of the class report and of feedback."""

import functools
from pathlib import Path

import jinja2

from cuda_clinic.classroom.export.gradefile import spell
from cuda_clinic.display.pages import templates


@functools.cache
def template(name: str) -> jinja2.Template:
    pages = templates().overlay(loader=jinja2.FileSystemLoader(Path(__file__).parent))
    pages.filters = pages.filters | {"points": lambda value: "–" if value is None else spell(round(value, 2))}
    return pages.get_template(f"{name}.html.j2")
