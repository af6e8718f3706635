"""Starts JupyterLab on a work folder."""

import json
import os
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from jupyterlab_server.workspaces_handler import WorkspacesManager

from cuda_clinic.files import write_atomically
from cuda_clinic.notebook.work.folder import START_PAGE, WorkFolder
from cuda_clinic.runner.paths import search_path

# Defaults only: whatever the student sets in JupyterLab wins.
LAB_DEFAULTS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"codeCellConfig": {"lineNumbers": True}},  # findings cite lines
}


def open_lab(work: WorkFolder, notebook: Path, arguments: list[str]) -> NoReturn:
    """Become JupyterLab, so that Ctrl-C and the exit status are its own."""
    config = _configure(work)
    environment = dict(os.environ)
    for name in ("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"):
        environment[name] = os.pathsep.join(filter(None, [str(config), os.environ.get(name)]))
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
    """A Jupyter folder whose `python3` kernel is this interpreter, whatever other kernels have that name."""
    kernel: dict[str, object] = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Python 3 (CUDA Clinic)",
        "language": "python",
    }
    if os.environ.get("PYTHONPATH"):
        kernel["env"] = {"PYTHONPATH": search_path()}
    config = work.state / "jupyter"
    with work.locked():
        write_atomically(config / "kernels/python3/kernel.json", json.dumps(kernel))
        write_atomically(config / "labconfig/default_setting_overrides.json", json.dumps(LAB_DEFAULTS))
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
