"""Text, HTML and pictures of runs and verdicts: pure functions from data to strings.

All of the data may come from a student's process. `safe` bounds it, the templates and the canvas escape it, and
each picture has a text form.
"""

from cuda_clinic.display.choice import run_pictures, verdict_pictures
from cuda_clinic.display.comparison import comparison_picture
from cuda_clinic.display.launch import launch_picture
from cuda_clinic.display.layouts import layouts_picture
from cuda_clinic.display.pages import markdown_html, picture_html, run_html, runs_html, verdict_html
from cuda_clinic.display.picture import Picture
from cuda_clinic.display.pointers import key_step, pointer_map
from cuda_clinic.display.race import race_picture
from cuda_clinic.display.text import finding_text, picture_text, run_text, verdict_text
from cuda_clinic.display.threads import thread_map
from cuda_clinic.display.touches import thread_maps, touched_by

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
