"""What to do when bubblewrap does not start, by what it said. docs/sandbox.md has the same cures in a table."""

import os
import re

INSTALL = "Install it with `apt install bubblewrap`, `dnf install bubblewrap` or `conda install bubblewrap`."

_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")
# Docker's three defences each stop bubblewrap at a different step, so lifting one only reveals the next.
_CONTAINER = (
    "This container does not allow it. Start the container with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)
_APPARMOR = (
    "AppArmor restricts user namespaces, as it does on Ubuntu 24.04. Switch on its profile for /usr/bin/bwrap: "
    "`sudo apt install bubblewrap apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_NONE_LEFT = (
    "The system allows no further user namespace. On the host, run `sudo sysctl user.max_user_namespaces=15000`, "
    "and put that setting in /etc/sysctl.d/ to keep it."
)
_SWITCHED_OFF = (
    "Ordinary users may not create user namespaces. Run `sudo sysctl kernel.unprivileged_userns_clone=1`, "
    "and put that setting in /etc/sysctl.d/ to keep it. Bubblewrap cannot start inside a chroot at all."
)
_UNKNOWN = "Bubblewrap must be allowed to create user, mount, process and network namespaces."


def in_container() -> bool:
    return any(map(os.path.exists, _CONTAINER_MARKS)) or "KUBERNETES_SERVICE_HOST" in os.environ


def cure_for(complaint: str) -> str:
    """`complaint` is what bubblewrap printed."""
    if re.search(r"loopback: Failed RTM_|setting up uid map: Permission denied", complaint):
        return _APPARMOR + (" Run that on the host. " + _CONTAINER if in_container() else "")
    if "ENOSPC" in complaint or "No space left on device" in complaint:
        return _NONE_LEFT
    if re.search(r"Can't mount proc|Failed to make / slave", complaint):
        return _CONTAINER
    if re.search(r"No permissions to creat|Creating new namespace failed: Operation not permitted", complaint):
        return _CONTAINER if in_container() else _SWITCHED_OFF
    return _UNKNOWN
