"""Gathers the commands, grouped by who uses them."""

import typer

from cuda_clinic.cli import author, exchange, grading, machine, package, programs, student

app = typer.Typer(
    help="Learn to debug CUDA, write lessons about it, and grade them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _mount(panel: str, *groups: typer.Typer) -> None:
    for group in groups:
        for command in group.registered_commands:
            command.rich_help_panel = panel
            app.registered_commands.append(command)


_mount("Learning", student.app, programs.app, machine.app)
_mount("Teaching", grading.app, exchange.app, package.app)
_mount("Writing lessons", author.app)
