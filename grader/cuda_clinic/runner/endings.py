"""The error and the finding for each way in which a program's process can end early."""

import signal
from dataclasses import replace
from typing import Literal

from cuda_clinic.findings import Call, Finding, Kind
from cuda_clinic.runner.job import Limits

STOPPED = "Stopped at your request"


def _ending(kind: Kind, line: int | None, error: str, message: str) -> Call:
    return Call(error=error, error_line=line, findings=(Finding(kind, "error", line, message),))


def crashed(status: int, line: int | None, address: int | None = None) -> Call:
    """`status` is the exit status, or minus the signal."""
    if status >= 0:
        message = f"the program ended its own process, with status {status}\nNothing after that point ran."
        return _ending("crash", line, f"The process exited with status {status}", message)
    name = signal.strsignal(-status) or f"Signal {-status}"
    message = f"the program crashed on the host: {name.lower()}"
    if address is not None:
        what = "a null pointer" if address < 4096 else f"the address {address:#x}, where it has no usable memory"
        message += f"\nHost code followed {what}."
    return _ending("crash", line, name, message)


def exited(status: int, line: int | None, address: int | None = None) -> Call:
    """The end of a whole C++ program, for which an exit is no crash."""
    if status < 0:
        return crashed(status, line, address)
    return Call(error=f"The program exited with status {status}", error_line=line) if status else Call()


def past_limit(limit: Literal["time", "memory", "processes", "output"], limits: Limits, line: int | None) -> Call:
    if limit == "time":
        span = f"{limits.seconds:g} second{'' if limits.seconds == 1 else 's'}"
        message = f"the program was still running after {span}"
        advice = "Look for a loop whose condition never changes, or a wait for something that never happens."
        return _ending("timeout", line, f"Stopped after {span}", f"{message}\n{advice}")
    excess = {
        "memory": f"used more than {limits.memory >> 20:,} MiB of host memory",
        "processes": f"started more than {limits.processes} processes",
        "output": "printed without end",
    }[limit]
    return _ending("crash", line, f"Stopped at the limit on {limit}", f"the program {excess}, and was stopped")


def out_of_memory(nbytes: int, line: int | None) -> Call:
    """When the limit is the machine's own, a program that passes it need not be wrong."""
    message = (
        f"this program needs more than the {nbytes >> 20:,} MiB of memory that this machine can give it\n"
        "On the emulator, a device array takes twice its size. Try smaller arrays."
    )
    return _ending("unsupported", line, "Stopped at the limit on memory", message)


def stopped(timed_out: Call) -> Call:
    """The ending of a program that the user stopped, made from the report that its time limit would have given.

    That report's last finding says where the program was, which may be inside a kernel.
    """
    *earlier, place = timed_out.findings
    findings = tuple(finding for finding in earlier if finding.kind not in ("leak", "timeout"))
    return replace(timed_out, error=STOPPED, error_line=place.line or timed_out.error_line, findings=findings)
