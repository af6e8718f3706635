"""Judging on a Dask cluster, for courses whose GPUs are on other machines than their gradebook."""

import tempfile
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from cuda_clinic.classroom.grade.jobs import Job, Judged, run_job
from cuda_clinic.classroom.grade.pools import prepare_machine
from cuda_clinic.errors import ClinicError, MachineError
from cuda_clinic.findings import Backend


class ClusterPool:
    """Dask's workers need CUDA Clinic and no shared disk: the lesson travels with each job."""

    def __init__(self, address: str, jobs: int | None, lesson: Path) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ClinicError("--scheduler needs Dask. Install it with `pip install distributed`.") from None
        try:
            self._client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MachineError(f"No Dask scheduler answers at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)
        self._files = {path.relative_to(lesson): path.read_bytes() for path in lesson.rglob("*") if path.is_file()}
        self.size = jobs or sum(self._client.nthreads().values())

    def prepare(self, on: str | None, sandboxed: bool) -> Backend:
        self.check()
        try:
            backends = set(self._client.run(prepare_machine, on, sandboxed).values())
        except (ClinicError, ImportError) as error:
            raise MachineError(f"A Dask worker cannot grade: {error}") from error
        if len(backends) > 1:
            raise MachineError("Only some of the Dask workers have a GPU. Remove the others, or use --on emulator.")
        return backends.pop()

    def submit(self, job: Job) -> Future[list[Judged]]:
        return self._executor.submit(_run_with_files, job, self._files)

    def check(self) -> None:
        if self._client.status != "running" or not self._client.nthreads():
            raise MachineError("The Dask cluster has no workers. Start some and grade again; finished work is kept.")

    def close(self) -> None:
        self._client.close()


def _run_with_files(job: Job, files: dict[Path, bytes]) -> list[Judged]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, job.lesson.name)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return run_job(replace(job, lesson=folder, hide=(*job.hide, folder)))
