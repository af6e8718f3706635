"""Gathers the commands, grouped by who uses them."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from cuda_clinic.cli import author, exchange, grading, machine, package, programs, student


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """Newer versions of Typer put `<bool>` after a flag in the help, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Group,
    help="Learn to debug CUDA, write lessons about it, and grade them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _mount(panel: str, *groups: typer.Typer) -> None:
    for group in groups:
        for command in group.registered_commands:
            command.rich_help_panel, command.cls = panel, _Command
            app.registered_commands.append(command)


_mount("Learning", student.app, programs.app, machine.app)
_mount("Teaching", grading.app, exchange.app, package.app)
_mount("Writing lessons", author.app)
