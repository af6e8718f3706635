"""Remakes the README's picture from a real run in JupyterLab: `python -m tests.notebook.screenshot`."""

import tempfile
from pathlib import Path

from tests.notebook.lab_driver import clinic_start, open_lab

LESSON = "05-dangling-neighbours"
MARGIN = 10
PICTURE = Path(__file__).parents[2] / "docs/images/pointer-map.png"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        clinic_start(Path(folder)) as address,
        open_lab(address, width=1300, height=2200, scale=2) as lab,
    ):
        lab.wait_for_notebook("00-first-kernel")
        lab.command("docmanager:open", path=f"{LESSON}/{LESSON}.ipynb")
        lab.wait_for_notebook(LESSON)
        lab.run("%load_ext")
        widget = lab.run("%%cuda forum-program").locator(".clinic-live")
        picture = widget.locator(".clinic-picture img")
        picture.evaluate("image => image.decode()")
        finding, drawing = widget.locator(".clinic-error").last.bounding_box(), picture.bounding_box()
        left, top = finding["x"] - MARGIN, finding["y"] - MARGIN
        height = drawing["y"] + drawing["height"] + MARGIN - top
        clip = {"x": left, "y": top, "width": finding["width"] + 2 * MARGIN, "height": height}
        lab.page.screenshot(path=PICTURE, clip=clip)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
