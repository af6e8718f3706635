"""CUDA's error codes, with their names and texts."""

# status: (the runtime's name, the driver's name, the text). A name is empty where that API never reports it here.
_STATUSES = {
    1: ("cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE", "invalid argument"),
    2: ("cudaErrorMemoryAllocation", "", "out of memory"),
    9: ("cudaErrorInvalidConfiguration", "", "invalid configuration argument"),
    12: ("cudaErrorInvalidPitchValue", "", "invalid pitch argument"),
    13: ("cudaErrorInvalidSymbol", "", "invalid device symbol"),
    21: ("cudaErrorInvalidMemcpyDirection", "", "invalid copy direction for memcpy"),
    52: ("cudaErrorMissingConfiguration", "", "__global__ function call is not configured"),
    98: ("cudaErrorInvalidDeviceFunction", "", "invalid device function"),
    101: ("cudaErrorInvalidDevice", "", "invalid device ordinal"),
    200: ("", "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"),
    209: (
        "cudaErrorNoKernelImageForDevice",
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
        "no kernel image is available for execution on the device",
    ),
    218: ("", "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"),
    301: ("", "CUDA_ERROR_FILE_NOT_FOUND", "file not found"),
    400: ("cudaErrorInvalidResourceHandle", "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"),
    500: ("", "CUDA_ERROR_NOT_FOUND", "named symbol not found"),
    600: ("cudaErrorNotReady", "", "device not ready"),
    700: ("cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"),
    701: (
        "cudaErrorLaunchOutOfResources",
        "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
        "too many resources requested for launch",
    ),
    702: ("cudaErrorLaunchTimeout", "CUDA_ERROR_LAUNCH_TIMEOUT", "the launch timed out and was terminated"),
    710: ("cudaErrorAssert", "CUDA_ERROR_ASSERT", "device-side assert triggered"),
    712: ("cudaErrorHostMemoryAlreadyRegistered", "", "part or all of the requested memory range is already mapped"),
    713: ("cudaErrorHostMemoryNotRegistered", "", "pointer does not correspond to a registered memory region"),
    716: ("cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"),
    719: ("cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"),
    720: (
        "cudaErrorCooperativeLaunchTooLarge",
        "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
        "too many blocks in cooperative launch",
    ),
}
STATUS = {name: status for status, (*names, _) in _STATUSES.items() for name in names if name}
_UNKNOWN = ("cudaErrorUnknown", "CUDA_ERROR_UNKNOWN", "unknown error")


def describe(status: int) -> tuple[str, str, str]:
    """The runtime's name for a status, the driver's name, and the text."""
    return _STATUSES.get(status, _UNKNOWN)


class CudaError(Exception):
    """A call fails as it would on a GPU. Each host language reports that in its own way."""

    def __init__(self, name: str = "cudaErrorInvalidValue") -> None:
        super().__init__(name)
        self.status = STATUS[name]
