"""Untrusted text and numbers, made harmless and short. HTML escaping comes later, in the templates."""

import re

# Controls (terminal escapes among them), bidirectional overrides, surrogates, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LINE_END = re.compile("\r\n|\r|\n")
TERMINAL_WIDTH = 4000  # a terminal wraps, so this only stops a flood
LARGEST = 1 << 96  # more than the threads of any launch, and still within a float's range


def _spelled_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def line(text: str, width: int = 400) -> str:
    """One printable line of at most `width` characters."""
    text = _UNPRINTABLE.sub(_spelled_out, text[: width + 1]).replace("\n", "\\n").expandtabs(4)
    return text if len(text) <= width else text[: width - 1] + "…"


def lines(text: str, most: int = 60, width: int = 400) -> list[str]:
    """Printable lines. Of too many, the start and the end are kept, because errors come last."""
    found = _LINE_END.split(text.rstrip("\r\n")) if text.strip("\r\n") else []
    if len(found) > most:
        tail = most // 3
        head = most - tail - 1
        found = [*found[:head], f"… {count(len(found) - head - tail, 'line')} left out …", *found[-tail:]]
    return [line(each, width) for each in found]


def source_line(source: str, at: int | None) -> str:
    """Line `at` as an editor counts, which `str.splitlines` does not; empty when there is none."""
    if at is None or not 1 <= at <= len(source):
        return ""
    found = _LINE_END.split(source, maxsplit=at)
    return line(found[at - 1].rstrip(), 200) if at <= len(found) else ""


def bounded(value: int, low: int = 0, high: int = LARGEST) -> int:
    return max(low, min(int(value), high))


def number(value: int) -> str:
    return f"{bounded(value, -LARGEST):,}"


def count(value: int, noun: str) -> str:
    return f"{number(value)} {noun}{'' if value == 1 else 's'}"


def dimensions(shape: tuple[int, ...]) -> str:
    return line("×".join(number(extent) for extent in shape[:8]), 40)
