"""The images and the worker's root file system. They need the network, so they are made before the
rack is shut into its namespaces, and they are slow, so they stay in the cache folder."""

import hashlib
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import yaml

from controller.errors import UserError
from simulator.local.binaries import cache_folder
from tests.support.cluster import ROOT

CACHE = cache_folder() / "rack"
CHART = yaml.safe_load((ROOT / "deploy/Chart.yaml").read_text())
OPERATOR_IMAGE = f"docker.io/library/wattshed:{CHART['appVersion']}"  # the chart's default
BUSYBOX_IMAGE = "localhost/busybox:test"  # of every workload, and of the pods' sandboxes
OPERATOR_ARCHIVE, BUSYBOX_ARCHIVE = CACHE / "wattshed.tar", CACHE / "busybox.tar"
DEBIAN = "bookworm"  # as in the Dockerfile's base, and its Python is 3.11
SLIM = ("--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*")

# What the official image has too, beyond Debian's essential packages.
BASE_PACKAGES = ("python3-venv", "ca-certificates", "libstdc++6", "netbase", "tzdata")
WORKER_PACKAGES = """
    systemd-sysv udev dbus kmod iproute2 containerd runc containernetworking-plugins
    linux-image-cloud-amd64 tiny-initramfs
""".split()  # noqa: SIM905
# Only what finds the disk: under emulation a usual initramfs takes as long as the rest of the boot.
MAKE_INITRD = (
    'chroot "$1" mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk'
    ' "$(ls "$1/lib/modules")"'
)


def build_images(base=None):
    """Write both archives. Only the steps after a changed file run again."""
    _build_dockerfile(base or _stand_in_base())
    _export(OPERATOR_IMAGE, OPERATOR_ARCHIVE)

    container = _buildah("from", "scratch")
    _buildah("copy", container, shutil.which("busybox"), "/busybox")
    _buildah("config", "--entrypoint", '["/busybox", "sleep", "86400"]', container)
    _buildah("commit", "--rm", container, BUSYBOX_IMAGE)
    _export(BUSYBOX_IMAGE, BUSYBOX_ARCHIVE)

    _buildah("rm", "--all")
    _buildah("rmi", "--prune")


def worker_root():
    """A tar archive of Debian with a kernel, systemd and containerd, not yet configured."""
    packages = f"--include={','.join(WORKER_PACKAGES)}"
    return _bootstrapped("worker", packages, f"--customize-hook={MAKE_INITRD}")


def _build_dockerfile(base):
    with tempfile.TemporaryDirectory() as folder:
        # The build trusts the authorities that this machine does, as it must behind a proxy.
        settings = Path(folder, "pip.conf")
        settings.write_text("[global]\ncert = /etc/authorities.crt\n")
        _buildah(
            *("build", "--layers", "--isolation=chroot", f"--tag={OPERATOR_IMAGE}"),
            f"--build-arg=BASE={base}",
            f"--volume={settings}:/etc/pip.conf:ro",
            f"--volume={ssl.get_default_verify_paths().cafile}:/etc/authorities.crt:ro",
            ROOT,
        )


def _export(image, archive):
    archive.unlink(missing_ok=True)
    _buildah("push", image, f"docker-archive:{archive}:{image}")


def _stand_in_base():
    """Debian with its own Python, which needs no registry."""
    root = _bootstrapped("python", f"--include={','.join(BASE_PACKAGES)}")
    image = f"localhost/{root.stem}"
    if f"{image}:latest" not in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        container = _buildah("from", "scratch")
        _buildah("add", container, root, "/")
        _buildah("commit", "--rm", container, image)
    return image


def _bootstrapped(name, *options):
    options = ("--variant=essential", *SLIM, *options, DEBIAN)
    archive = CACHE / f"{name}-{hashlib.sha256(repr(options).encode()).hexdigest()[:12]}.tar"
    if not archive.exists():
        print(f"Making {archive} (once)", flush=True)
        partial = archive.with_suffix(".partial")
        _run("mmdebstrap", "--mode=root", "--format=tar", *options, partial)
        partial.rename(archive)
    return archive


def _buildah(*arguments):
    storage = (f"--root={CACHE / 'images'}", f"--runroot={CACHE / 'run'}")
    return _run("buildah", "--storage-driver=overlay", *storage, *arguments)


def _run(*command):
    """In a mount namespace of its own, so that even a killed build leaves nothing mounted."""
    done = subprocess.run(["unshare", "--mount", *command], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()
