"""Rewrite the file of findings beside each faulty program: `python -m tests.programs.snapshots`."""

import re

from cuda_clinic.runner import Runner
from tests.programs.support import FOLDER, names, source


def snapshot(findings):
    """Findings in full, without the addresses that differ from run to run."""
    paragraphs = []
    for finding in findings:
        related = f" (and {', '.join(map(str, finding.related_lines))})" if finding.related_lines else ""
        lines = [f"{finding.severity}[{finding.kind}] on line {finding.line}{related}", finding.who, finding.message]
        paragraphs.append("".join(f"{line}\n" for line in lines if line))
    return re.sub(r"0x[0-9a-f]{11,12}\b", "ADDRESS", "\n".join(paragraphs))


if __name__ == "__main__":
    with Runner() as runner:
        for name in names("faulty"):
            (FOLDER / f"{name}.txt").write_text(snapshot(runner.run(source(name), "emulator").findings))
