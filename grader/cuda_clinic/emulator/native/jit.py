"""From LLVM's IR to machine code for this processor."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm

if llvm.llvm_version_info < (20,):
    llvm.initialize()  # later versions do this themselves, and refuse the call
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class MachineCode:
    """The code lives as long as this object."""

    def __init__(self, text: str) -> None:
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(cpu, features, opt=1)
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()

    def function(self, name: str) -> Callable[[int], None]:
        """One that takes an address. Other Python threads run while it does."""
        return ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self._engine.get_function_address(name))
