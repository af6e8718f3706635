"""The worker's Matplotlib back end, named in MPLBACKEND: Agg, with a `show` that keeps the figures."""

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cuda_clinic.runner.inside.figures import show_open_figures


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        show_open_figures()

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        show_open_figures()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
