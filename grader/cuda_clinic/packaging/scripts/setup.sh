#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image. The system's python3 is Gradescope's, and stays as it is.
set -euo pipefail
umask 022
cd /autograder/source

export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends ca-certificates python3-venv $(cat system-packages.txt)

# uv takes the system's Python if that is new enough, and otherwise downloads one.
export UV_PYTHON_INSTALL_DIR=/opt/clinic-python UV_NO_CACHE=1
python3 -m venv /opt/clinic-uv
/opt/clinic-uv/bin/pip install --quiet --constraint constraints.txt uv
/opt/clinic-uv/bin/uv venv --clear --python '>=3.11,<3.15' /opt/clinic
/opt/clinic-uv/bin/uv pip install --python /opt/clinic --constraint constraints.txt --requirement requirements.txt
# A copy that came from a URL has the bundled lessons' solutions, which students' code could read here.
rm -rf /opt/clinic/lib/python3*/site-packages/cuda_clinic/course

id clinic-student >/dev/null 2>&1 || useradd --system --no-create-home --shell /usr/sbin/nologin clinic-student

# Students' code cannot write byte code. The doctor's trial kernel, run as root, writes what their workers need.
/opt/clinic/bin/clinic doctor --json >/dev/null || true
/opt/clinic/bin/python -I -m cuda_clinic.packaging.autograder --try-solution
# That trial left the solutions' builds in the cache, where every student's code could read them.
find /tmp /var/tmp /dev/shm -user clinic-student -delete
