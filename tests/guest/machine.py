"""Boots Debian's kernel in QEMU with the stand-in intel_pt device, and runs a script there."""

import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import CACHE, need, run

HERE = Path(__file__).resolve().parent


def dependencies(package, prefix):
    listing = run("apt-cache", "depends", package, status=None).stdout.decode()
    return re.findall(rf"Depends: ({prefix}\S+)", listing)


def unpack_packages():
    """Unpacks a kernel, its headers and BusyBox into the cache. Nothing is installed."""
    unpacked = sorted(CACHE.glob("guest/linux-*/complete"))
    if unpacked:
        return unpacked[-1].parent
    need("apt-get", "dpkg-deb")
    images = dependencies("linux-image-cloud-amd64", "linux-image-")
    if not images:
        pytest.skip("apt knows no linux-image-cloud-amd64; run `apt-get update` on Debian")
    headers = images[0].replace("image", "headers")
    folder = CACHE / "guest" / images[0]
    folder.mkdir(parents=True, exist_ok=True)
    packages = [images[0], headers, *dependencies(headers, "linux-(?:headers|kbuild)-")]
    run("apt-get", "download", "busybox-static", *packages, cwd=folder)
    for archive in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, folder)
        archive.unlink()
    # The headers expect to be installed under /.
    for makefile in folder.glob("usr/src/*-amd64/Makefile"):
        makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {folder}/usr/src/"))
    (folder / "complete").touch()
    return folder


def build_module(packages, work):
    folder = work / "module"
    shutil.copytree(HERE / "module", folder)
    (folder / "Kbuild").write_text("obj-m := stand_in_pt.o\n")
    headers = next(packages.glob("usr/src/*-amd64"))
    run("env", "-u", "MAKEFLAGS", "-u", "CC", "-u", "CFLAGS", "-u", "LDFLAGS",
        "make", "-C", headers, f"M={folder}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    return folder / "stand_in_pt.ko"


def copy_with_libraries(source, root, name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, root / name)
    for library in re.findall(r"(/\S+) \(0x", run("ldd", source, status=None).stdout.decode()):
        target = root / library.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, target)


def build_initramfs(packages, work, files):
    root = work / "root"
    for folder in ("proc", "sys", "dev", "tmp", "etc"):
        (root / folder).mkdir(parents=True)
    everything = {
        "bin/busybox": next(packages.glob("**/bin/busybox")),
        "stand_in_pt.ko": build_module(packages, work),
        "init": HERE / "init.sh",
        **files,
    }
    for name, source in everything.items():
        copy_with_libraries(source, root, name)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    run("chmod", "-R", "a+rX", root)
    with open(work / "initramfs", "wb") as archive:
        run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0", cwd=root, stdout=archive)
    return work / "initramfs"


def boot(work, files):
    """Runs /scenarios.sh, one of `files`. Returns the folder that was /tmp/out in the guest."""
    need("qemu-system-x86_64", "cpio", "make")
    packages = unpack_packages()
    # An Intel CPU, or the kernel distrusts the TSC. The second serial port carries the results.
    run(
        "qemu-system-x86_64", "-accel", "tcg", "-cpu", "Skylake-Client,check=off", "-smp", "2",
        "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
        "-serial", f"file:{work / 'console'}", "-serial", f"file:{work / 'results.tar.gz'}",
        "-kernel", next(packages.glob("boot/vmlinuz-*")),
        "-initrd", build_initramfs(packages, work, files),
        "-append", "console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off cryptomgr.notests",
        timeout=1500,
    )
    console = (work / "console").read_text(errors="replace")
    assert "scenarios finished" in console, console
    with tarfile.open(work / "results.tar.gz") as results:
        results.extractall(work / "out")
    return work / "out"
