"""Text, HTML and pictures of runs and verdicts: pure functions from data to strings."""

from cuda_clinic.display.pages import markdown_html, picture_html, run_html, runs_html, verdict_html
from cuda_clinic.display.picture import Picture
from cuda_clinic.display.text import finding_text, picture_text, run_text, verdict_text

__all__ = [
    "Picture",
    "finding_text",
    "markdown_html",
    "picture_html",
    "picture_text",
    "run_html",
    "run_text",
    "runs_html",
    "verdict_html",
    "verdict_text",
]
