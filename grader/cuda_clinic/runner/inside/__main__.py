"""The fork server: `python -m cuda_clinic.runner.inside BACKEND LIMITS`. Standard input is a socket to the runner."""

import gc
import os
import signal
import socket
import sys
import traceback

from cuda_clinic import codec
from cuda_clinic.errors import MachineError
from cuda_clinic.runner.inside import sessions, supervisor
from cuda_clinic.runner.job import Limits


def serve(backend: str, limits: Limits) -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    supervisor.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # finished supervisors need no reaping
    gc.freeze()  # so that a worker's collections do not copy the pages that it shares with us
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 1, 4)
        if not message:
            return
        if os.fork() == 0:
            try:
                control.close()
                supervisor.supervise(backend, limits, *descriptors)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def main() -> None:
    backend, limits = sys.argv[1], codec.loads(Limits, sys.argv[2])
    try:
        sessions.preload(backend)
    except MachineError as error:
        sys.exit(str(error))
    try:
        serve(backend, limits)
    finally:
        supervisor.end_descendants()
    os._exit(0)


if __name__ == "__main__":
    main()
