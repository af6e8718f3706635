"""Puts things in a cell's output, so that they read well live, after reopening, in feedback and in a terminal.

A saved notebook keeps no widgets: reopened, JupyterLab shows "model not found" in their place. So each widget is
preceded by a plain output with the same content, its still, and a style rule shows exactly one of the two.
"""

import functools
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ipywidgets
from IPython import get_ipython
from IPython.display import DisplayHandle, display
from jinja2 import ChoiceLoader, PackageLoader
from markupsafe import Markup

from cuda_clinic.display import markdown_html
from cuda_clinic.display.pages import templates
from cuda_clinic.notebook import kernel

MOST_WIDGETS = 80  # each holds a run's trace; older ones give way to their stills
_widgets: deque[ipywidgets.Widget] = deque()


@dataclass(frozen=True)
class View:
    """One piece of output in each of its forms. `widget` is called only when a front end can show it."""

    text: str
    html: str
    widget: Callable[[], ipywidgets.Widget] | None = None


def _inline(text: str) -> Markup:
    """An author's Markdown. A single paragraph loses its margins, which would pull a list of choices apart."""
    html = markdown_html(text).strip()
    alone = html.startswith("<p>") and html.endswith("</p>") and html.count("<p>") == 1
    return Markup(html.removeprefix("<p>").removesuffix("</p>") if alone else html)


@functools.cache
def _cards() -> Any:
    shared = templates()
    environment = shared.overlay(
        loader=ChoiceLoader([PackageLoader("cuda_clinic.notebook"), PackageLoader("cuda_clinic.display")])
    )
    environment.filters = {**shared.filters, "inline": _inline}
    return environment.get_template("cards.html.j2").module


def card(name: str, *values: object) -> str:
    """The HTML of one macro in `templates/cards.html.j2`."""
    return str(getattr(_cards(), name)(*values))


def notice(message: str, tone: str = "warning") -> View:
    return View(message, card("notice", message, tone))


def footnote(message: str, start_page: str = "") -> View:
    return View(message, card("footnote", message, start_page))


def has_front_end() -> bool:
    """Whether a person is watching. Programs that execute a notebook say that they cannot answer prompts."""
    running = getattr(get_ipython(), "kernel", None)
    if running is None or kernel.under_nbgrader():
        return False
    return bool(running.get_parent().get("content", {}).get("allow_stdin"))


def show(view: View) -> None:
    Slot().finish(view)


class Slot:
    """A place in the output that shows how work is going, and then its result."""

    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None

    def wait(self, activity: str, so_far: View | None = None) -> None:
        if has_front_end():
            so_far = so_far or View("", "")
            self._put(f"{so_far.text}\n{activity}".strip(), so_far.html + card("waiting", activity))

    def finish(self, view: View) -> None:
        if not (view.widget and has_front_end()):
            self._put(view.text, view.html)
            return
        name = f"clinic-{uuid.uuid4().hex}"
        self._put(view.text, card("still", name, Markup(view.html)))
        _show_widget(ipywidgets.VBox([ipywidgets.HTML(card("live", name)), view.widget()]), name)

    def clear(self) -> None:
        if self._handle:
            self._put("", "")

    def _put(self, text: str, html: str) -> None:
        bundle = {"text/plain": text, "text/html": html}
        if get_ipython() is None:
            print(text)
        elif self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)


@contextmanager
def working() -> Iterator[Slot]:
    """A slot that never goes on saying "running" after the work has stopped."""
    slot = Slot()
    try:
        with kernel.interruptible():
            yield slot
    except BaseException:
        slot.clear()
        raise


def _show_widget(widget: ipywidgets.Widget, name: str) -> None:
    widget.add_class("clinic-live").add_class(name)
    # The still says everything, so readers without widgets get nothing here in place of "VBox(children=...)".
    display({**widget._repr_mimebundle_(), "text/plain": "", "text/html": "<span></span>"}, raw=True)
    _widgets.append(widget)
    if len(_widgets) > MOST_WIDGETS:
        _close(_widgets.popleft())


def _close(widget: ipywidgets.Widget) -> None:
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()
