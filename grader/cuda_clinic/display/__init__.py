"""Text, HTML and pictures of runs and verdicts: pure functions from data to strings.

All of the data may come from a student's process. `safe` bounds it, the templates and the canvas escape it, and
each picture has a text form.
"""

from cuda_clinic.display.pages import markdown_html, picture_html, progress_html, run_html, runs_html, verdict_html
from cuda_clinic.display.pictures.choice import run_pictures, verdict_pictures
from cuda_clinic.display.pictures.comparison import comparison_picture
from cuda_clinic.display.pictures.launch import launch_picture
from cuda_clinic.display.pictures.layouts import layouts_picture
from cuda_clinic.display.pictures.picture import Picture
from cuda_clinic.display.pictures.pointers import key_step, pointer_map
from cuda_clinic.display.pictures.race import race_picture
from cuda_clinic.display.pictures.threads import thread_map
from cuda_clinic.display.pictures.touches import thread_maps, touched_by
from cuda_clinic.display.text import finding_text, picture_text, progress_text, run_text, verdict_text

__all__ = [
    "Picture",
    "comparison_picture",
    "finding_text",
    "key_step",
    "launch_picture",
    "layouts_picture",
    "markdown_html",
    "picture_html",
    "picture_text",
    "pointer_map",
    "progress_html",
    "progress_text",
    "race_picture",
    "run_html",
    "run_pictures",
    "run_text",
    "runs_html",
    "thread_map",
    "thread_maps",
    "touched_by",
    "verdict_html",
    "verdict_pictures",
    "verdict_text",
]
