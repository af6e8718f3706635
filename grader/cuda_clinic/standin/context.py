"""The runtime of the running CuPy program, with the state that only CuPy has."""

from typing import Any

from cuda_clinic.emulator.memory import Allocation, Origin, Space
from cuda_clinic.hosts.python.host import PythonHost
from cuda_clinic.hosts.python.script import Script
from cuda_clinic.runtime.core import Runtime


class Context(Runtime):
    active: "Context"
    collecting = False  # the garbage collector is running
    host: PythonHost

    def __init__(self, script: Script, legacy: bool, architecture: int | None, debug: bool) -> None:
        super().__init__(PythonHost(script), legacy, architecture)
        self.script, self.debug = script, debug
        self._singletons: dict[type, Any] = {}
        self._garbage: list[Allocation] = []

    def own(self, kind: type[Any]) -> Any:
        """This context's one instance of a class that holds some module's state."""
        if kind not in self._singletons:
            self._singletons[kind] = kind()
        return self._singletons[kind]

    def allocate(self, nbytes: int, space: Space, origin: Origin) -> Allocation:
        self.free_garbage()
        return super().allocate(nbytes, space, origin)

    def drop(self, allocation: Allocation) -> None:
        """Free memory whose owner has gone. The garbage collector may run in mid-launch, so its frees wait."""
        if Context.collecting:
            self._garbage.append(allocation)
        else:
            self.free(allocation)

    def free_garbage(self) -> None:
        while self._garbage:
            self.free(self._garbage.pop())


def note_collection(phase: str, _: object) -> None:
    Context.collecting = phase == "start"


def current() -> Context:
    return Context.active
