"""The Matplotlib figures that a program shows, kept as PNG files. Nothing here imports Matplotlib."""

import io
import sys

from cuda_clinic.findings import MOST_FIGURES

_shown: list[bytes] = []


def show_open_figures() -> None:
    """Draw and close every open figure, as a notebook's `plt.show()` does."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    for number in pyplot.get_fignums()[: max(MOST_FIGURES - len(_shown), 0)]:
        file = io.BytesIO()
        pyplot.figure(number).savefig(file, format="png", bbox_inches="tight")
        _shown.append(file.getvalue())
    pyplot.close("all")


def take() -> tuple[bytes, ...]:
    """The figures shown since the last call."""
    taken = tuple(_shown)
    _shown.clear()
    return taken
