"""Gathers the commands, grouped by who uses them."""

import importlib.util

import typer

app = typer.Typer(
    help="Learn to debug CUDA, write lessons about it, and grade them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_PANELS = {
    "Learning": ("student", "programs", "machine"),
    "Teaching": ("grading", "exchange"),
    "Writing lessons": ("author",),
}

for _panel, _modules in _PANELS.items():
    for _module in _modules:
        if not importlib.util.find_spec(f"cuda_clinic.cli.{_module}"):
            continue
        for _command in importlib.import_module(f"cuda_clinic.cli.{_module}").app.registered_commands:
            _command.rich_help_panel = _panel
            app.registered_commands.append(_command)
