"""A course of one lesson, with one exercise in CUDA C++."""

import nbformat

NAME = "90-twice"
EXERCISES = """
import numpy as np
from cuda_clinic.exercises import Exercise, Lesson

def inputs(rng):
    for n in (5, 70):
        yield {"x": rng.integers(1, 1000, n, dtype=np.int32)}

def harness(answer, x):
    y = np.zeros_like(x)
    answer(x, y, x.size)
    return y

twice = Exercise(
    id="twice", title="Double them", function="twice", points=2, inputs=inputs, reference=lambda x: 2 * x,
    cpp="void twice(const int* x, int* y, int n)", harness=harness, hints=("a", "b", "c"), explanation="d",
)
LESSON = Lesson(title="Twice", summary="", minutes=1, exercises=(twice,))
"""
SOLUTION = """%%exercise twice --cpp
__global__ void k(int* x, int n) {
    if (threadIdx.x < n) x[threadIdx.x] *= 2;
}
void twice(const int* x, int* y, int n) {
    int* d;
    cudaMalloc(&d, n * sizeof(int));
    // BEGIN SOLUTION
    cudaMemcpy(d, x, n * sizeof(int), cudaMemcpyHostToDevice);
    // STARTER
    // d = (int*)x;
    // END SOLUTION
    k<<<1, 128>>>(d, n);
    cudaMemcpy(y, d, n * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(d);
}
int main() { int x[] = {1, 2}, y[2]; twice(x, y, 2); }
"""


def make_course(root):
    (root / "notebooks").mkdir(parents=True)
    (folder := root / "solutions" / NAME).mkdir(parents=True)
    (folder / "exercises.py").write_text(EXERCISES)
    labels = {"schema_version": 3, "grade": False, "locked": False, "solution": False}
    test = {**labels, "grade_id": "check-twice", "grade": True, "locked": True, "points": 2}
    cells = [
        nbformat.v4.new_code_cell("%load_ext cuda_clinic\nfrom cuda_clinic.notebook import check, hints"),
        nbformat.v4.new_code_cell(SOLUTION, metadata={"nbgrader": {**labels, "grade_id": "twice", "solution": True}}),
        nbformat.v4.new_code_cell('hints("twice")'),
        nbformat.v4.new_code_cell('check("twice")', metadata={"nbgrader": test}),
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), folder / f"{NAME}.ipynb")
    return root
