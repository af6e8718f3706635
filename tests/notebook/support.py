"""A tiny lesson, a real kernel to run it in, and the command line."""

import subprocess
import sys
from dataclasses import dataclass

import nbformat
from jupyter_client.manager import KernelManager

PATIENCE = 180  # seconds, for a machine that is busy with other tests

EXERCISES = """
import sys
import numpy as np
from cuda_clinic.exercises import Exercise, Lesson, Prediction

def inputs(rng):
    print("nbgrader would score this line as zero", file=sys.stderr)
    for n in (5, 70):
        yield {"x": rng.integers(1, 1000, n, dtype=np.int32)}

LESSON = Lesson(
    title="Twice <b>|",
    summary="Doubles numbers.",
    minutes=5,
    core=True,
    exercises=(
        Exercise(
            id="twice", title="Double them", function="twice", points=2, inputs=inputs, reference=lambda x: 2 * x,
            hints=("Which memory?", "A kernel needs <device> memory.", "Look at the launch."),
            explanation="The bytes were copied first.",
        ),
    ),
    predictions=(Prediction("guess", "What is printed?", ("Zeros", "An error"), 1, "Host memory is out of reach."),),
)
"""

SOLUTION = '''%%exercise twice
import cupy as cp
import numpy as np
double = cp.RawKernel(r"""
extern "C" __global__ void k(int* x, int n) {
    if (threadIdx.x < n) x[threadIdx.x] *= 2;
}""", "k")
def twice(x):
    d_x = cp.asarray(x)
    double((1,), (128,), (d_x, np.int32(x.size)))
    return d_x.get()
if __name__ == "__main__":
    print(twice(np.arange(3, dtype=np.int32)))
'''
STARTER = SOLUTION.replace("(d_x, np", "(np.uint64(x.ctypes.data), np")


def make_course(root, name="20-twice", answer=STARTER):
    """A released course of one lesson. Returns the lesson's folder."""
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "exercises.py").write_text(EXERCISES)
    labels = {"schema_version": 3, "grade": False, "locked": False, "solution": False}
    test = {**labels, "grade_id": "check-twice", "grade": True, "locked": True, "points": 2}
    cells = [
        nbformat.v4.new_code_cell("%load_ext cuda_clinic\nfrom cuda_clinic.notebook import *"),
        nbformat.v4.new_code_cell(answer, metadata={"nbgrader": {**labels, "grade_id": "twice", "solution": True}}),
        nbformat.v4.new_code_cell('hints("twice")'),
        nbformat.v4.new_code_cell('check("twice")', metadata={"nbgrader": test}),
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), folder / f"{name}.ipynb")
    return folder


def clinic(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "cuda_clinic", *arguments], cwd=cwd, capture_output=True, text=True)


@dataclass
class Result:
    """What one cell did. `outputs` is what a saved notebook would hold; `history` is every state that was shown."""

    outputs: list
    history: list

    def _form(self, mime):
        return "\n".join(output.get("data", {}).get(mime, "") for output in self.outputs)

    @property
    def text(self):
        return self._form("text/plain") + "".join(output.get("text", "") for output in self.outputs)

    @property
    def html(self):
        return self._form("text/html")

    @property
    def error(self):
        return next((output for output in self.outputs if output.output_type == "error"), None)

    @property
    def has_widget(self):
        return any("application/vnd.jupyter.widget-view+json" in output.get("data", {}) for output in self.outputs)


class Kernel:
    """A real IPython kernel in a lesson's folder, with the magics loaded."""

    def __init__(self, folder):
        self.manager = KernelManager()
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)
        self.greeting = self.run("%load_ext cuda_clinic\nfrom cuda_clinic.notebook import *")

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel()

    def run(self, source, front_end=True):
        result, places = Result([], []), {}

        def collect(message):
            kind, content = message["msg_type"], message["content"]
            place = content.get("transient", {}).get("display_id")
            if kind == "update_display_data":
                places[place].update(data=content["data"], metadata=content["metadata"])
            elif kind in ("display_data", "execute_result", "stream", "error"):
                places[place] = nbformat.v4.output_from_msg(message)
                result.outputs.append(places[place])
            if "display_data" in kind:
                result.history.append(content["data"]["text/plain"])

        self.client.execute_interactive(source, allow_stdin=front_end, output_hook=collect, timeout=PATIENCE)
        return result

    def value(self, expression):
        result = self.run(f"print({expression})")
        assert not result.error, result.error
        return result.text.strip()
