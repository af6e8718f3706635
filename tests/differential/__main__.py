"""Records the generated kernels' results on a GPU, or checks a back end against the recording."""

import argparse
import functools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.differential import compiled, recording
from tests.differential.families import cooperation, instructions, library, programs


def all_cases():
    return [case for family in (instructions, library, programs, cooperation) for case in family.cases()]


def record(cases, path, every_lane):
    # The workers are forked before this process touches the GPU, because a CUDA context does not survive a fork.
    with ProcessPoolExecutor() as pool:
        entries = list(pool.map(functools.partial(_record_one, every_lane=every_lane), cases, chunksize=4))
    recording.save(path, _machine(), {case.name: entry for case, entry in zip(cases, entries, strict=True)})
    print(f"Recorded {len(cases)} kernels in {path}")


def check(cases, path, backend):
    """The differences, and any error that the emulator reports: these kernels are all innocent."""
    recorded = recording.load(path)["cases"]
    session = None if backend == "gpu" else _install_stand_in()
    if backend == "compiled":
        compiled.compile_everything(session.runtime.device)
    import cupy

    for case in cases:
        try:
            yield from recording.differences(case, case.run(cupy), recorded.get(case.name))
        except Exception as error:
            yield f"{case.name}: {type(error).__name__}: {error}"
        count = backend == "compiled" and compiled.blocks_given_up(session.runtime.device)
        if count and "recurse(" not in case.source:
            yield f"{case.name}: compiled code gave up {count} blocks"
        for finding in session.collect()[0] if session else ():
            if finding.severity == "error":
                yield f"{case.name}: false alarm: {finding.kind}: {finding.message}"


def _install_stand_in():
    from cuda_clinic.standin import Session

    session = Session("", "<differential>")
    session.install()
    return session


def _record_one(case, every_lane):
    import cupy

    return recording.entry(case, case.run(cupy), every_lane)


def _machine():
    import cupy

    return {
        "gpu": cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "architecture": cupy.cuda.Device().compute_capability,
        "driver": cupy.cuda.runtime.driverGetVersion(),
        "nvrtc": ".".join(map(str, cupy.cuda.nvrtc.getVersion())),
        "cupy": cupy.__version__,
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("action", choices=["record", "check", "show"], help="show prints the kernels' source")
    parser.add_argument("pattern", nargs="?", default="*", help="of the kernels, as 'library_*'; commas join several")
    parser.add_argument("--on", choices=["emulator", "compiled", "gpu"], default="emulator", help="what to check")
    parser.add_argument("--recording", type=Path, default=recording.PATH)
    parser.add_argument("--every-lane", action="store_true", help="record all values, to study a difference")
    arguments = parser.parse_args()
    cases = [case for case in all_cases() if any(map(Path(case.name).match, arguments.pattern.split(",")))]
    if not cases:
        parser.error(f"no kernel matches {arguments.pattern!r}")
    if arguments.action == "record":
        if arguments.pattern != "*" and arguments.recording == recording.PATH:
            parser.error("a recording of only some kernels needs its own file: add --recording PATH")
        record(cases, arguments.recording, arguments.every_lane)
    elif arguments.action == "show":
        print(*(case.source for case in cases), sep="\n")
    else:
        problems = list(check(cases, arguments.recording, arguments.on))
        print(*problems, f"{len(cases)} kernels on the {arguments.on}: {len(problems)} differences", sep="\n")
        sys.exit(bool(problems))


if __name__ == "__main__":
    main()
