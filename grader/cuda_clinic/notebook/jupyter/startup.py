"""IPython runs this as it starts. In a lesson's folder it loads CUDA Clinic, and elsewhere it does nothing."""


def _load_cuda_clinic() -> None:
    from pathlib import Path

    from IPython import get_ipython

    lesson = Path("exercises.py")
    if lesson.is_file() and b"cuda_clinic" in lesson.read_bytes():
        from cuda_clinic.notebook.setup import load_at_start

        load_at_start(get_ipython())


_load_cuda_clinic()
del _load_cuda_clinic
