"""Remakes the README's picture from a real run in JupyterLab: `python -m tests.notebook.screenshot`."""

import tempfile
from pathlib import Path

from tests.notebook.lab_driver import clinic_start, open_lab

LESSON = "01-pointer-overwrite"
ANSWER = "%%exercise overwrite-copy"
MARGIN = 3
PICTURE = Path(__file__).parents[2] / "docs/images/pointer-map.png"


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        clinic_start(Path(folder)) as address,
        open_lab(address, width=1400, height=2400, scale=1.5) as lab,
    ):
        lab.wait_for_notebook("00-first-kernel")
        lab.open(LESSON)
        picture = lab.run(ANSWER).locator(".clinic-live .clinic-picture img")
        cell = lab.cell(ANSWER)
        cell.locator(".clinic-mark").first.wait_for()
        picture.evaluate("image => image.decode()")
        editor, drawing = cell.locator(".jp-InputArea-editor").bounding_box(), picture.bounding_box()
        left, top = editor["x"] - MARGIN, editor["y"] - MARGIN
        height = drawing["y"] + drawing["height"] + MARGIN - top
        lab.page.screenshot(
            path=PICTURE, clip={"x": left, "y": top, "width": editor["width"] + 2 * MARGIN, "height": height}
        )
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
