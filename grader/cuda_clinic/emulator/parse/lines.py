"""Turns `.loc` directives into lines of the user's source."""

from cuda_clinic.emulator.parse.tokens import Tokens
from cuda_clinic.emulator.ptx import Function

_Place = tuple[int, int, int]  # File, line and column.


class Lines:
    """Follows the `.loc` directives of one function.

    `current` holds the user's innermost and outermost line in the chain of inlined calls, each 0 while unknown.
    """

    def __init__(self, user_file: int) -> None:
        self._user_file = user_file
        self._resolved: dict[_Place, tuple[int, int]] = {}
        self.current = (0, 0)
        self._first = 0

    def read_loc(self, tokens: Tokens) -> None:
        place = _read_place(tokens)
        line = outermost = self._user_line(place)
        if tokens.accept(","):
            tokens.expect("function_name")
            tokens.name()
            tokens.offset()
            tokens.expect(",")
            tokens.expect("inlined_at")
            # The compiler states each link of an inlining chain before the next, so the latest entry is the right one.
            caller = _read_place(tokens)
            caller_line, outermost = self._resolved.get(caller, (self._user_line(caller),) * 2)
            line = line or caller_line
        self._resolved[place] = self.current = line, outermost
        self._first = self._first or line

    def fill_gaps(self, function: Function) -> None:
        """Code that the optimiser merged has line 0. It takes the nearest line before it."""
        line = self._first
        for instruction in function.body:
            instruction.line = line = instruction.line or line

    def _user_line(self, place: _Place) -> int:
        return place[1] if place[0] == self._user_file else 0


def _read_place(tokens: Tokens) -> _Place:
    return tokens.integer(), tokens.integer(), tokens.integer()
