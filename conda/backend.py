"""Builds CUDA Clinic's wheel with no dependencies, since environment.yml has no way to say `--no-deps`.

Conda picks the CUDA that fits the driver. NVIDIA's wheels, which pip would add, would take its place.
"""

import tomllib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    config = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    config["project"]["dependencies"] = []
    (wheel,) = WheelBuilder(str(ROOT), config=config).build(directory=wheel_directory, versions=["standard"])
    return Path(wheel).name
