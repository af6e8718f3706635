"""The autograder zip: Gradescope's two scripts, a course of one assignment, and CUDA Clinic."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from cuda_clinic import codec
from cuda_clinic.authoring.settings import CONFIG_FILE
from cuda_clinic.exercises import LessonFolder
from cuda_clinic.packaging.archive import zipped
from cuda_clinic.packaging.autograder import SETTINGS_FILE, Settings, unjudged
from cuda_clinic.packaging.results import Visibility, results_json
from cuda_clinic.packaging.wheel import distribution, project_file

_NOT_FOR_GRADING = {"wrong", "right", "__pycache__", ".ipynb_checkpoints", ".clinic"}
_SPARE_SECONDS = 45  # for Gradescope's own work before and after the script


def gradescope_zip(
    lesson: LessonFolder,
    released: Mapping[str, bytes],
    install_from: str | None,
    visibility: Visibility,
    minutes: int,
    megabytes: int,
) -> bytes:
    """`minutes` and `megabytes` are the limits that are set on Gradescope."""
    source = distribution(install_from, course={})
    settings = Settings(
        assignment=lesson.name, seed=secrets.randbits(48), visibility=visibility, memory=megabytes << 20
    )
    ungraded = [test for exercise in lesson.exercises for test in unjudged(exercise, "The autograder did not start.")]
    cpp = any(exercise.language == "cpp" for exercise in lesson.exercises)
    requirement = f"./{source.target}" if source.files else f"cuda-clinic @ {source.target}"
    texts = {
        SETTINGS_FILE: codec.dumps(settings, indent=1),
        CONFIG_FILE: "# nbgrader's default folders.",
        "ungraded.json": results_json(ungraded, visibility),
        "seconds.txt": str(60 * minutes - _SPARE_SECONDS),
        "system-packages.txt": " ".join(["g++"] * cpp + ["git"] * source.target.startswith("git+")),
        "requirements.txt": "\n".join([requirement, *["cuda-toolkit[crt,nvcc,nvvm]"] * cpp]),
    }
    files = {script.name: script.read_bytes() for script in sorted(Path(__file__).with_name("scripts").iterdir())}
    files |= {name: f"{text}\n".encode() for name, text in texts.items()}
    files |= {"constraints.txt": project_file("requirements.lock"), **source.files}
    files |= {f"release/{lesson.name}/{name}": content for name, content in released.items()}
    for path in filter(Path.is_file, sorted(lesson.path.rglob("*"))):
        relative = path.relative_to(lesson.path)
        if relative.parts[0] not in _NOT_FOR_GRADING:
            files[f"source/{lesson.name}/{relative.as_posix()}"] = path.read_bytes()
    return zipped(files)
