"""Run every API case on the stand-in, each in a process of its own, and print the outcomes as JSON."""

import json
import os
import sys
import warnings

from cuda_clinic import standin
from tests.standin.cases import groups, outcome, read_cases


def on_standin(case):
    session = standin.Session(case, "case")
    session.install()
    result = outcome(case)
    findings, _ = session.collect()
    return result | {"findings": [f"{finding.severity}[{finding.kind}]: {finding.message}" for finding in findings]}


def in_child(case):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.dup2(2, 1)
            os.write(writer, json.dumps(on_standin(case)).encode())
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text) if text else {"raises": "crash", "message": "", "findings": []}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    standin.warm()
    on_standin("fill.compile()")  # so that the children find it compiled
    print(json.dumps({case: in_child(case) for group in sys.argv[1:] or groups() for case in read_cases(group)}))
