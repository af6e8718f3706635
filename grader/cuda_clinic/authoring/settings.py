"""nbgrader's settings for a course."""

import os
import re
from pathlib import Path

from jupyter_core.paths import jupyter_config_path
from traitlets.config import Config
from traitlets.config.loader import PyFileConfigLoader

from cuda_clinic.errors import ClinicError

CONFIG_FILE = "nbgrader_config.py"


def refuse_awkward_path(root: Path, also: str = "") -> None:
    """nbgrader puts a course's path, unescaped, into the gradebook's URL. `also` adds characters to refuse."""
    if found := re.search(rf"[?{re.escape(also)}]|%[0-9A-Fa-f]{{2}}", str(root)):
        raise ClinicError(f"nbgrader cannot work in {root}. A course needs a folder with no `{found[0]}` in its path.")


def read_settings(root: Path) -> Config:
    """As nbgrader reads them: the system's and the user's, overridden by the course's."""
    config = Config()
    for folder in [*reversed(jupyter_config_path()), str(root)]:
        if os.path.isfile(file := os.path.join(folder, CONFIG_FILE)):
            try:
                config.merge(PyFileConfigLoader(CONFIG_FILE, path=folder).load_config())
            except Exception as error:  # the file is the instructor's own Python
                raise ClinicError(f"{file} fails with {type(error).__name__}: {error}. Mend it.") from error
    return config
