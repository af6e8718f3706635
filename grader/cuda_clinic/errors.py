"""Failures that are reported as a short message and never as a traceback."""

import re


class ClinicError(Exception):
    """Bad input or bad usage. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback. It cannot set names as code there, so they are bold."""
        return [re.sub("`([^`\n]+)`", "\x1b[1m\\1\x1b[0m", str(self))]


class MachineError(ClinicError):
    """This machine cannot do the work. It says nothing about the student's code, so it never becomes a score."""
