"""A freshly bootstrapped Debian, entered as Docker would enter it: as root, in a process namespace of its own."""

import os
import shutil
import subprocess
from pathlib import Path

# How this machine reaches its package registries.
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL", "UV_DEFAULT_INDEX")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


class Debian:
    def __init__(self, root: Path):
        self.root = root
        result = subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr
        for name in _NETWORK_FILES:
            shutil.copyfile(name, root / name[1:])
        shutil.copyfile(_CERTIFICATES, root / "etc/host-certificates.crt")
        (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        self.variables = {name: os.environ[name] for name in _NETWORK_VARIABLES if name in os.environ}
        self.variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), "/etc/host-certificates.crt")
        self.variables |= {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}

    def command(self, *words, folder="/"):
        mounts = ["--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        options = ["--unshare-pid", "--die-with-parent", "--cap-add", "ALL", "--chdir", folder]
        return [shutil.which("bwrap"), *mounts, *options, *words]

    def run(self, *words, folder="/", status=0):
        result = subprocess.run(self.command(*words, folder=folder), env=self.variables, capture_output=True, text=True)
        assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout
