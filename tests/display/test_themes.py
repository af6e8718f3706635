"""Pictures read well on light and dark pages."""

import io
import shutil

import pytest
from PIL import Image, ImageColor

from cuda_clinic import display
from cuda_clinic.display.pictures.canvas import PALETTE
from tests.display.support import overwritten_pointer

TEXT_ON = {
    "ink": ["paper", "panel", "good-tint", "bad-tint"],
    "muted": ["paper", "panel", "good-wash"],
    "bad": ["paper", "bad-tint"],
    "warn": ["paper"],
}


def luminance(colour):
    channels = [value / 255 for value in ImageColor.getrgb(colour)]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_text_has_the_contrast_that_wcag_asks_for(scheme):
    for text, backgrounds in TEXT_ON.items():
        for background in backgrounds:
            dim, bright = sorted(luminance(PALETTE[name][scheme]) for name in (text, background))
            assert (bright + 0.05) / (dim + 0.05) >= 4.5, (text, background)


@pytest.mark.browser
def test_a_picture_follows_the_colour_scheme_of_its_page():
    from playwright.sync_api import sync_playwright

    html = display.picture_html(display.pointer_map(overwritten_pointer()))
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for scheme, paper in zip(("light", "dark"), PALETTE["paper"], strict=True):
            page.set_content(f'<body style="color-scheme:{scheme};background:green">{html}')  # as JupyterLab sets it
            shot = Image.open(io.BytesIO(page.locator("img").screenshot())).convert("RGB")
            assert shot.getpixel((8, 40)) == ImageColor.getrgb(paper)
