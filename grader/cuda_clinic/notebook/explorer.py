"""The launch explorer: sliders for a launch's grid, block and data size."""

import operator

import ipywidgets

from cuda_clinic.display import launch_picture, picture_html, picture_text
from cuda_clinic.display.pictures.grids import ceiling
from cuda_clinic.display.pictures.launch import MOST_THREADS
from cuda_clinic.errors import ClinicError
from cuda_clinic.notebook.screen import View, show

LARGEST_GRID = 2**31 - 1


def explore(size: int = 1000, block: int = 256, grid: int = 3) -> None:
    """Show which of `size` elements get a thread from `grid` blocks of `block` threads."""
    size = _count("size", size, MOST_THREADS * LARGEST_GRID)
    block, grid = _count("block", block, MOST_THREADS), _count("grid", grid, LARGEST_GRID)
    picture = launch_picture(grid, block, size)
    show(View(picture_text(picture), picture_html(picture), lambda: _sliders(size, block, grid)))


def _count(name: str, value: int, largest: int) -> int:
    try:
        if 1 <= operator.index(value) <= largest:
            return int(value)
    except TypeError:
        pass
    raise ClinicError(f"explore: `{name}` is {value!r}. Give one whole number from 1 to {largest:,}.")


def _sliders(size: int, block: int, grid: int) -> ipywidgets.Widget:
    def slider(description: str, value: int, largest: int) -> ipywidgets.IntSlider:
        style, layout = {"description_width": "175px"}, ipywidgets.Layout(width="600px", max_width="95%")
        return ipywidgets.IntSlider(value, min=1, max=largest, description=description, style=style, layout=layout)

    enough_blocks = ceiling(size, block)
    sliders = [
        slider("grid (blocks)", grid, max(16, 2 * grid, 2 * enough_blocks)),
        slider("block (threads in each)", block, MOST_THREADS),
        slider("size (elements)", size, max(2 * size, 2 * grid * block)),
    ]
    picture = ipywidgets.HTML()

    def draw(_: object = None) -> None:
        picture.value = picture_html(launch_picture(*(each.value for each in sliders)))

    for each in sliders:
        each.observe(draw, "value")
    draw()
    return ipywidgets.VBox([*sliders, picture])
