"""`cupy.cuda.driver`: a kernel's attributes and its occupancy. Every public function here is one of CuPy's."""

from cuda_clinic.runtime.kernels import ATTRIBUTES, LoadedKernel
from cuda_clinic.runtime.status import STATUS, CudaError
from cuda_clinic.standin.boundary import as_address, as_integer, as_size
from cuda_clinic.standin.context import current
from cuda_clinic.standin.errors import through_driver
from cuda_clinic.standin.kernels.launch import Functions

CONSTANTS = {f"CU_FUNC_ATTRIBUTE_{name.upper()}": number for number, name in enumerate(ATTRIBUTES)}
CONSTANTS["CUDA_ERROR_INVALID_VALUE"] = STATUS["CUDA_ERROR_INVALID_VALUE"]


def _kernel(handle: int) -> LoadedKernel:
    current().check()
    function = current().own(Functions).get(as_address(handle))
    if function is None:
        raise CudaError("CUDA_ERROR_INVALID_HANDLE")
    return function._loaded


def _attribute_name(number: int) -> str:
    if as_integer(number) not in range(len(ATTRIBUTES)):
        raise current().unsupported(f"the emulator does not know kernel attribute {number}")
    return ATTRIBUTES[as_integer(number)]


def funcGetAttribute(attribute: int, f: int) -> int:
    with through_driver():
        return _kernel(f).attribute(_attribute_name(attribute), current().architecture)


def funcSetAttribute(f: int, attribute: int, value: int) -> None:
    with through_driver():
        _kernel(f).set_attribute(_attribute_name(attribute), as_integer(value))


def occupancyMaxActiveBlocksPerMultiprocessor(func: int, blockSize: int, dynamicSMemSize: int) -> int:
    with through_driver():
        return _kernel(func).active_blocks(as_integer(blockSize), as_size(dynamicSMemSize))


def occupancyMaxPotentialBlockSize(func: int, dynamicSMemSize: int, blockSizeLimit: int) -> tuple[int, int]:
    with through_driver():
        return _kernel(func).best_launch(as_size(dynamicSMemSize), as_integer(blockSizeLimit))
