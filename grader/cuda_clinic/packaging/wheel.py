"""The copy of CUDA Clinic that a package installs. It is on no package index, so it travels as a wheel or a URL."""

import base64
import hashlib
import re
import tomllib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cuda_clinic.errors import ClinicError
from cuda_clinic.exercises import bundled
from cuda_clinic.packaging.archive import zipped
from cuda_clinic.runner.paths import PACKAGE

# The bundled lessons with their solutions, and the JupyterLab extension, which neither platform can use.
_LEFT_OUT = re.compile(r"cuda_clinic/course/|[^/]+\.data/|.*/__pycache__/|.*\.dist-info/RECORD$")
_URL = re.compile(r"(git\+)?https?://[^\s/]\S*")  # neither platform has the instructor's disk or SSH keys


@dataclass(frozen=True)
class Distribution:
    target: str  # what pip is given: a URL, or the name of the wheel in `files`
    files: dict[str, bytes] = field(default_factory=dict)


def project_file(name: str) -> bytes:
    """pyproject.toml or requirements.lock, which an installed copy keeps beside its lessons."""
    return (bundled("notebooks").parent / name).read_bytes()


def distribution(install_from: str | None, course: Mapping[str, bytes]) -> Distribution:
    """`install_from` is a wheel's path or a URL; None means this copy. In a wheel, `course` replaces the lessons."""
    if install_from is not None and "://" in install_from:
        if not _URL.fullmatch(install_from):
            raise ClinicError(
                f"The platform cannot install from {install_from}. Give --install-from an address that begins with "
                "https:// or git+https:// and has no spaces, or the path of a wheel."
            )
        return Distribution(install_from)
    members = _own_members() if install_from is None else _members_of(Path(install_from))
    members = {name: content for name, content in members.items() if not _LEFT_OUT.match(name)}
    members |= {f"cuda_clinic/course/notebooks/{name}": content for name, content in course.items()}
    info = next(name.removesuffix("/METADATA") for name in members if name.endswith(".dist-info/METADATA"))
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in members.items()]
    members[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    name = f"{info.removesuffix('.dist-info')}-py3-none-any.whl"
    # Left uncompressed, because whatever holds it compresses it better as a whole.
    return Distribution(name, {name: zipped(members, zipfile.ZIP_STORED)})


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _members_of(wheel: Path) -> dict[str, bytes]:
    advice = "Give --install-from a wheel of CUDA Clinic or a URL, or leave it out to pack the copy that is running."
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = {entry.filename: archive.read(entry) for entry in archive.infolist() if not entry.is_dir()}
    except (OSError, zipfile.BadZipFile) as error:
        raise ClinicError(f"{wheel} cannot be read as a wheel ({error}). {advice}") from error
    if not any(re.fullmatch(r"cuda_clinic-[\w.+!]+\.dist-info/METADATA", name) for name in members):
        raise ClinicError(f"{wheel} is not a wheel of CUDA Clinic. {advice}")
    if "cuda_clinic/packaging/autograder.py" not in members:
        raise ClinicError(f"{wheel} is of a CUDA Clinic from before `clinic package`. Build a new wheel.")
    return members


def _own_members() -> dict[str, bytes]:
    """Written directly, since an installed copy has no source tree for a build tool, and there may be no network."""
    project = tomllib.loads(project_file("pyproject.toml").decode())["project"]
    headers = ["Metadata-Version: 2.1", f"Name: {project['name']}", f"Version: {project['version']}"]
    headers += [f"Requires-Python: {project['requires-python']}", f"License: {project['license']}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in project["dependencies"]]
    texts = {
        "METADATA": headers,
        "WHEEL": ["Wheel-Version: 1.0", "Generator: cuda-clinic", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", *map(" = ".join, project["scripts"].items())],
    }
    files = filter(Path.is_file, sorted(PACKAGE.rglob("*")))
    members = {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in files}
    info = f"cuda_clinic-{project['version']}.dist-info"
    return members | {f"{info}/{name}": "\n".join([*lines, ""]).encode() for name, lines in texts.items()}
