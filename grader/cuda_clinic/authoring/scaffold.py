"""Starts a new lesson from the small, complete one in template/."""

import re
from pathlib import Path

from cuda_clinic.authoring.catalog import Catalog
from cuda_clinic.authoring.mistakes import SLUG, exercise_owners
from cuda_clinic.errors import ClinicError

TEMPLATE = Path(__file__).with_name("template")
LONGEST_SLUG = 40  # the slug goes into cell ids, which Jupyter limits to 64 characters


def scaffold(catalog: Catalog, name: str) -> Path:
    match = re.fullmatch(rf"[0-9]{{2}}-({SLUG.pattern})", name)
    if not match or len(match[1]) > LONGEST_SLUG:
        raise ClinicError(
            f"`{name}` cannot name a lesson. Use two digits and then up to {LONGEST_SLUG} characters of lower-case "
            "words joined by hyphens, such as 20-my-lesson."
        )
    slug, folder = match[1], catalog.sources / name
    if folder.exists():
        raise ClinicError(f"{folder} already exists, and was left as it is. Choose another name.")
    if owner := exercise_owners(catalog.lessons()).get(f"{slug}-fix"):
        raise ClinicError(f"{owner} already has an exercise called `{slug}-fix`. Choose another name.")

    def filled(text: str) -> str:
        return text.replace("NAME", name).replace("SLUG", slug).replace("TITLE", slug.replace("-", " ").capitalize())

    try:
        for template in sorted(TEMPLATE.rglob("*.template")):
            path = folder / filled(str(template.relative_to(TEMPLATE).with_suffix("")))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(filled(template.read_text(encoding="utf-8")), encoding="utf-8")
    except OSError as error:
        raise ClinicError(
            f"Cannot write to {folder}: {error.strerror}. Choose a course that you may change."
        ) from error
    return folder
