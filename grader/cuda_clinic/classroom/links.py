"""A lesson's prose for Colab, which cannot follow a link to a file. Grading must know this form as the lesson's too."""

import base64
import mimetypes
import re
from collections.abc import Callable
from pathlib import Path

_LINK = re.compile(r"(?P<image>!?)\[(?P<text>[^\]]*)\]\((?P<target>[^)\s]+)\)")


def without_links_to_files(markdown: str, folder: str, released: Callable[[str], bytes | None]) -> str:
    """An image goes into the text, and any other file is named. `released` reads a file, or gives None."""

    def replacement(link: re.Match[str]) -> str:
        name = link["target"]
        if (content := released(name)) is None:
            return link[0]
        if link["image"]:
            return (
                f"![{link['text']}](data:{mimetypes.guess_type(name)[0]};base64,{base64.b64encode(content).decode()})"
            )
        return f"{link['text']} (in the Files pane, under `{Path(folder, name).parent}`)"

    return _LINK.sub(replacement, markdown)
