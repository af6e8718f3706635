"""CUDA's own name and text for every error code, which its library gives without a GPU."""

from cuda_clinic.runtime.status import STATUS, describe


def error_name(status: int) -> str:
    return _ours(status)[0] or _ask("cudaGetErrorName", status)


def error_text(status: int) -> str:
    return _ours(status)[1] or _ask("cudaGetErrorString", status)


def _ours(status: int) -> tuple[str, str]:
    """The name and text. Empty for a code that the emulator never gives."""
    if not status:
        return "cudaSuccess", "no error"
    name, _, text = describe(status)
    return (name, text) if status in STATUS.values() else ("", "")


def _ask(function: str, status: int) -> str:
    from cuda.bindings import runtime  # slow to import, and few programs need it

    try:
        return getattr(runtime, function)(runtime.cudaError_t(status))[1].decode()
    except ValueError:
        return "unrecognized error code"
