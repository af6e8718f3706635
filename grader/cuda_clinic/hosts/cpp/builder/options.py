"""The student's options for nvcc: which GPUs they build for, and which of them the emulator's build leaves out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuda_clinic.errors import ClinicError

_TARGETS = {
    **dict.fromkeys(("-arch", "--gpu-architecture"), "arch"),
    **dict.fromkeys(("-code", "--gpu-code"), "code"),
    **dict.fromkeys(("-gencode", "--generate-code"), "gencode"),
}
_OLDEST_BUILT = 75  # by nvcc 13
_WITH_VALUE = {
    *_TARGETS,
    "-o",
    "--output-file",
    "-rdc",
    "--relocatable-device-code",
    "-cudart",
    "--cudart",
    "-O",
    "-l",
    "-maxrregcount",
    "--maxrregcount",
    "-x",
    "--x",
}
_OTHER_OUTPUT = re.compile(r"--?(c|compile|E|preprocess|ptx|cubin|fatbin|cuda|lib|shared|run|M|MM|dlink|dryrun)")
# Variables are found by name only in unoptimised host code, and the worker stands in for CUDA's libraries.
_GPU_ONLY = re.compile(r"(-O|--optimize=)\d?|--?cudart=.*|-l(cu|nv|npp|nccl)\w*|-s")


@dataclass(frozen=True)
class Image:
    """Device code for one architecture."""

    is_ptx: bool
    architecture: int

    def runs_on(self, device: int) -> bool:
        return self.architecture <= device and (self.is_ptx or self.architecture // 10 == device // 10)


@dataclass(frozen=True)
class Options:
    plain: tuple[str, ...]
    targets: tuple[str, ...]  # the options that choose architectures
    images: tuple[Image, ...]  # what those give; empty when they leave it to the GPU at hand
    separate: bool  # device code is linked across files

    @classmethod
    def read(cls, words: Sequence[str]) -> "Options":
        """Raises ClinicError for an option that would not give a program to run."""
        plain, separate = [], False
        targets: list[tuple[str, str]] = []
        for name, value in _pairs(words):
            if not name:
                plain.append(value)
            elif _OTHER_OUTPUT.fullmatch(name):
                raise ClinicError(f"Leave out the option `{name}`: the program is always built whole and then run.")
            elif name in _TARGETS:
                targets.append((_TARGETS[name], value))
            elif name in ("-dc", "--device-c", "-rdc", "--relocatable-device-code"):
                separate = value != "false"
            elif name not in ("-o", "--output-file"):
                plain.append(name + value if name in ("-O", "-l") else f"{name}={value}" if value else name)
        return cls(tuple(plain), tuple(f"-{name}={value}" for name, value in targets), _images(targets), separate)

    def for_gpu(self, device: int) -> list[str]:
        return [*self.plain, *(self.targets or [f"-arch=sm_{device}"]), *(["-rdc=true"] if self.separate else [])]

    def for_emulator(self, device: int) -> list[str]:
        """The machine code is never run. Making it finds the errors that only the assembler sees."""
        built = max((image.architecture for image in self.images if image.runs_on(device)), default=device)
        built = max(built, min(_OLDEST_BUILT, device))  # PTX for an older GPU runs here too, and means the same
        kept = [word for word in self.plain if not _GPU_ONLY.fullmatch(word)]
        return [*kept, f"-gencode=arch=compute_{built},code=sm_{device}", *(["-rdc=true"] if self.separate else [])]


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option that matters here with its value, and each other word with none. Another tool's has no name."""
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in _WITH_VALUE:
            yield name, value if equals else next(rest, "")
        else:
            yield word, ""
            if word.startswith("-X") and not equals:  # the next word is another tool's option
                yield "", next(rest, "")


def _images(targets: Sequence[tuple[str, str]]) -> tuple[Image, ...]:
    has_code = any(name == "code" for name, _ in targets)
    images = []
    for name, value in targets:
        for kind, number in re.findall(r"(sm|compute)_(\d+)", value.rpartition("code=")[2]):
            if name != "arch" or not has_code:
                images.append(Image(kind == "compute" or name == "arch", int(number)))  # `-arch` adds PTX
    return tuple(images)
