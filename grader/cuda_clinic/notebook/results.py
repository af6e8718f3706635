"""Runs and verdicts as views, with controls on the pictures that have more than one state."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import ipywidgets
from markupsafe import Markup

from cuda_clinic.display import Picture, run_pictures, run_text, runs_html, verdict_html, verdict_pictures, verdict_text
from cuda_clinic.exercises import Verdict
from cuda_clinic.findings import Run
from cuda_clinic.notebook.maps import MAPS, map_panel
from cuda_clinic.notebook.screen import View, card

Shown = tuple[Run, bool]  # a run, and whether it is a recording
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}|\d{12,}", re.IGNORECASE)


def runs_view(shown: Sequence[Shown], below: Sequence[View] = ()) -> View:
    """Runs of one cell side by side, then the notes in `below`."""
    text = "\n\n".join([*(run_text(run, recorded=recorded) for run, recorded in shown), *(note.text for note in below)])
    ending = "".join(note.html for note in below)
    if not shown:
        return View(text, ending)
    drawn = max((run for run, _ in shown), key=lambda run: (bool(run.findings), bool(run.trace.steps)))
    return _with_controls(text, lambda pictures: runs_html(shown, pictures), run_pictures(drawn), drawn, ending)


def verdict_view(verdict: Verdict, explanation: str) -> View:
    def page(pictures: list[Picture]) -> str:
        return verdict_html(verdict, explanation, pictures)

    view = _with_controls(verdict_text(verdict, explanation), page, verdict_pictures(verdict), verdict)
    return view if verdict.status == "failed" else replace(view, widget=None)


def _with_controls(
    text: str, page: Callable[[list[Picture]], str], pictures: list[Picture], result: Run | Verdict, ending: str = ""
) -> View:
    """`page` makes the HTML around any choice of pictures. Live, the maps move below it and get their controls."""
    maps = [picture for picture in pictures if picture.kind in MAPS]

    def widget() -> ipywidgets.Widget:
        fixed = ipywidgets.HTML(page([picture for picture in pictures if picture.kind not in MAPS]))
        return ipywidgets.VBox([fixed, map_panel(result, maps), ipywidgets.HTML(ending)])

    return View(text, page(pictures) + ending, widget if result.trace.steps else None)


def hardware_differences(emulated: Run, recording: Run | None) -> list[View]:
    """What a GPU printed for the same cell, if that is more than other addresses."""
    if recording is None or _symptom(recording) == _symptom(emulated):
        return []
    bare = replace(recording, findings=())  # the diagnosis is on the page already
    html = card("difference", Markup(runs_html([(bare, True)], False)))
    return [View(run_text(bare, recorded=True), html)]


def _symptom(run: Run) -> tuple[str, str]:
    error = (run.error or "").partition("\n")[0]
    return _ADDRESS.sub("", run.stdout.strip()), _ADDRESS.sub("", error)
