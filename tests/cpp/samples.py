"""The sample C++ programs, and what their comments say about them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "programs"
RECORD = FOLDER / "recorded.json"


@dataclass(frozen=True)
class Sample:
    name: str
    source: str

    @property
    def options(self):
        found = re.match(r"// options: (.*)", self.source)
        return found[1].split() if found else []

    @property
    def is_undefined(self):
        """Whether what a GPU prints is a matter of luck."""
        return self.source.startswith("// undefined")

    @property
    def expected(self):
        """The line, kind and name, if any, of each finding."""
        lines = enumerate(self.source.splitlines(), 1)
        return [(n, *found) for n, line in lines for found in re.findall(r"expect: ([\w-]+)(?:, naming (\w+))?", line)]


def samples(group="*"):
    """A faulty program's mended twin counts as a clean one."""
    found = []
    for path in sorted(FOLDER.glob("*/*.cu")):
        source = path.read_text()
        found.append(Sample(f"{path.parent.name}/{path.stem}", source))
        if fix := re.search(r"^// fix: (.*) => (.*)\n", source, re.M):
            mended = source.replace(fix[0], "\n").replace(fix[1], fix[2]).replace("// undefined", "//")
            found.append(Sample(f"clean/{path.stem} (mended)", mended))
    return [sample for sample in found if group in ("*", sample.name.partition("/")[0])]


def recorded(sample):
    return json.loads(RECORD.read_text())["programs"][sample.name]
