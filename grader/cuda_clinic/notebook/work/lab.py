"""Starts JupyterLab on a work folder."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from jupyterlab_server.workspaces_handler import WorkspacesManager

from cuda_clinic.files import write_atomically
from cuda_clinic.notebook.work.folder import START_PAGE, WorkFolder
from cuda_clinic.notebook.work.memory import LAST_NOTEBOOK, recall
from cuda_clinic.notebook.work.reset import SET_IN_KERNELS
from cuda_clinic.notebook.work.syllabus import Syllabus
from cuda_clinic.runner.paths import search_path

# Defaults only: whatever the student sets in JupyterLab wins.
LAB_DEFAULTS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"codeCellConfig": {"lineNumbers": True}},  # findings cite lines
}
# nbgrader's tools for instructors and for its exchange, which a work folder has no use for. Validate stays.
HIDDEN_PLUGINS = ("assignment-list", "course-list", "create-assignment", "formgrader", "menu")
BUNDLED = (
    Path(__file__).parents[1] / "jupyter"
)  # the built extension, and the scripts that set up a kernel and the server


def where_to_continue(work: WorkFolder, syllabus: Syllabus) -> Path:
    """The notebook in which a cell last ran; failing that, the one with the next exercise."""
    last = recall(work, LAST_NOTEBOOK)
    if last.endswith(".ipynb") and (work.path / last).is_file() and (work.path / last).is_relative_to(work.path):
        return work.path / last
    following = syllabus.next_exercise()
    return following[0].notebook if following else work.path / START_PAGE


def open_lab(work: WorkFolder, notebook: Path, arguments: list[str]) -> NoReturn:
    """Become JupyterLab, so that Ctrl-C and the exit status are its own."""
    config = _configure(work)
    environment = {name: value for name, value in os.environ.items() if name not in SET_IN_KERNELS}
    additions = {"JUPYTER_PATH": [config, BUNDLED], "JUPYTER_CONFIG_PATH": [config, BUNDLED], "PATH": [config / "bin"]}
    for name, folders in additions.items():
        environment[name] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
    environment["JUPYTERLAB_WORKSPACES_DIR"] = str(_open_start_page_too(config))
    url = f"/lab/tree/{quote(notebook.relative_to(work.path).as_posix())}"
    settings = {"ServerApp.root_dir": str(work.path), "LabApp.default_url": url}
    if os.geteuid() == 0:
        settings["ServerApp.allow_root"] = "True"
    ours = [f"--{name}={value}" for name, value in settings.items() if not _is_given(name, arguments)]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, "-m", "jupyterlab", *ours, *arguments], environment)


def _is_given(setting: str, arguments: list[str]) -> bool:
    """Jupyter refuses a setting that comes twice."""
    spellings = {f"--{setting}", {"ServerApp.root_dir": "--notebook-dir"}.get(setting)}
    return any(argument.partition("=")[0] in spellings for argument in arguments)


def _configure(work: WorkFolder) -> Path:
    """A Jupyter folder whose `python3` kernel and `clinic` command use this interpreter, whatever is installed."""
    kernel: dict[str, object] = {
        "argv": [
            sys.executable,
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            f"--IPKernelApp.exec_files={BUNDLED / 'startup.py'}",
        ],
        "display_name": "Python 3 (CUDA Clinic)",
        "language": "python",
    }
    if os.environ.get("PYTHONPATH"):
        kernel["env"] = {"PYTHONPATH": search_path()}
    server = {
        # Otherwise a server with no terminal of its own starts login shells, which set PATH anew.
        "ServerApp": {
            "terminado_settings": {"shell_command": [os.environ.get("SHELL") or shutil.which("bash") or "sh"]}
        },
        "LabApp": {"expose_app_in_browser": True},  # lets `check` refresh the start page without the extension
    }
    page = {"disabledExtensions": {f"@jupyter/nbgrader:{name}": True for name in HIDDEN_PLUGINS}}
    config = work.state / "jupyter"
    with work.locked():
        write_atomically(config / "kernels/python3/kernel.json", json.dumps(kernel))
        write_atomically(config / "jupyter_server_config.json", json.dumps(server))
        write_atomically(config / "labconfig/default_setting_overrides.json", json.dumps(LAB_DEFAULTS))
        write_atomically(config / "labconfig/page_config.json", json.dumps(page))
        write_atomically(
            config / "bin/clinic", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m cuda_clinic "$@"\n'
        )
        (config / "bin/clinic").chmod(0o755)
    return config


def _open_start_page_too(config: Path) -> Path:
    """A folder for JupyterLab's memory of its open tabs, in which the start page is one to begin with."""
    folder = config / "workspaces"
    if not folder.exists():
        tab = f"markdownviewer-widget:{START_PAGE}"
        state = {
            tab: {"data": {"path": START_PAGE, "factory": "Markdown Preview"}},
            "layout-restorer:data": {
                "main": {"dock": {"type": "tab-area", "currentIndex": 0, "widgets": [tab]}},
                "left": {"collapsed": False, "visible": True, "current": "filebrowser"},
                "relativeSizes": [0.2, 0.8, 0],
            },
        }
        WorkspacesManager(str(folder)).save("default", json.dumps({"data": state, "metadata": {"id": "default"}}))
    return folder
