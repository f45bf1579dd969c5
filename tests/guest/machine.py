"""Boots one of Debian's kernels in QEMU with the stand-in intel_pt device, and runs scenarios there."""

import fcntl
import hashlib
import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, CACHE, need, run

HERE = Path(__file__).resolve().parent
# The package that stands for the newest image of each kernel.
KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}


def dependencies(package, prefix):
    listing = run("apt-cache", "depends", package, status=None).stdout.decode()
    return re.findall(rf"Depends: ({prefix}\S+)", listing)


def made_once(folder, make):
    """Has `make` fill the folder, unless an earlier or a parallel run has."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            make(folder)
            (folder / "complete").touch()
    return folder


def unpack_packages(kernel):
    """Unpacks a kernel, its headers and BusyBox into the cache. Nothing is installed."""
    def unpack(folder):
        need("apt-get", "dpkg-deb")
        images = dependencies(KERNELS[kernel], "linux-image-")
        if not images:
            pytest.skip(f"apt knows no {KERNELS[kernel]}; run `apt-get update` on Debian 12")
        headers = images[0].replace("image", "headers")
        packages = [images[0], headers, *dependencies(headers, "linux-(?:headers|kbuild)-")]
        run("apt-get", "download", "busybox-static", *packages, cwd=folder)
        for archive in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", archive, folder)
            archive.unlink()
        # The headers expect to be installed under /.
        for makefile in folder.glob("usr/src/*-amd64/Makefile"):
            makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {folder}/usr/src/"))
        overlay = next(folder.glob("**/overlayfs/overlay.ko*"))
        (folder / "overlay.ko").write_bytes(run("xz", "-dcf", overlay).stdout)

    return made_once(CACHE / "guest" / kernel, unpack)


def build_module(packages):
    headers = next(packages.glob("usr/src/*-amd64"))
    source = (HERE / "module/stand_in_pt.c").read_bytes()

    def build(folder):
        (folder / "stand_in_pt.c").write_bytes(source)
        (folder / "Kbuild").write_text("obj-m := stand_in_pt.o\n")
        run("env", "-u", "MAKEFLAGS", "-u", "CC", "-u", "CFLAGS", "-u", "LDFLAGS",
            "make", "-C", headers, f"M={folder}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")

    key = hashlib.sha256(bytes(headers) + source).hexdigest()[:16]
    return made_once(BUILD / "tests" / "guest" / key, build) / "stand_in_pt.ko"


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
        "stand_in_pt.ko": build_module(packages),
        "overlay.ko": packages / "overlay.ko",
        "init": HERE / "init.sh",
        "library.sh": HERE / "library.sh",
        **files,
    }
    for name, source in everything.items():
        copy_with_libraries(source, root, name)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    run("chmod", "-R", "a+rX", root)
    with open(work / "initramfs", "wb") as archive:
        run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0", cwd=root, stdout=archive)
    shutil.rmtree(root)
    return work / "initramfs"


def tsc_khz():
    """The guest has the host's TSC, and on a busy host would measure its rate wrongly."""
    return round(float(re.search(r"bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[1]) * 500)


class Outcome:
    """The folder that a scenario ran in."""

    def __init__(self, folder):
        self.folder = folder

    def text(self, file):
        return (self.folder / file).read_text()

    @property
    def messages(self):
        return self.text("messages")

    @property
    def status(self):
        return int(self.text("status"))

    def recording(self, status=0):
        """The scenario's recording, which must be whole."""
        assert self.status == status, self.messages
        run("pt-record", "verify", self.folder / "trace.ptrec")
        return self.folder / "trace.ptrec"

    def refusal(self, status):
        """The message of a recorder that has neither run its command nor written anything."""
        assert self.status == status, self.messages
        assert not (self.folder / "ran").exists() and not (self.folder / "trace.ptrec").exists()
        return self.messages


class Guest:
    """It boots at its first scenario, and again after one that did not end."""

    def __init__(self, kernel, work, files, cpus):
        need("qemu-system-x86_64", "cpio", "make", "xz")
        self.kernel, self.work, self.cpus = kernel, work, cpus
        self.packages = unpack_packages(kernel)
        self.initramfs = build_initramfs(self.packages, work, files)
        self.qemu = None
        self.outcomes = {}

    def boot(self):
        # An Intel CPU, or the kernel distrusts the TSC. One thread for all CPUs, or QEMU now and
        # then runs stale code while the kernel patches itself.
        self.qemu = subprocess.Popen([
            "qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "Skylake-Client,check=off",
            "-smp", str(self.cpus), "-m", "1536", "-nodefaults", "-nic", "none", "-display", "none",
            "-no-reboot", "-serial", f"file:{self.work / 'console'}", "-serial", "stdio",
            "-kernel", next(self.packages.glob("boot/vmlinuz-*")), "-initrd", self.initramfs,
            "-append", "console=ttyS0 quiet panic=-1 tsc=reliable no_timer_check mitigations=off "
                       f"cryptomgr.notests nowatchdog rcupdate.rcu_cpu_stall_suppress=1 tsc_early_khz={tsc_khz()}",
        ], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.read_line() == b"ready\n"

    def shut_down(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.communicate()
        self.qemu = None

    def read_line(self):
        line = self.qemu.stdout.readline()
        assert line, (self.work / "console").read_text(errors="replace")
        return line

    def exchange(self, script):
        try:
            if not self.qemu:
                self.boot()
            self.qemu.stdin.write(b"%d\n%s" % (len(script), script))
            self.qemu.stdin.flush()
            return self.qemu.stdout.read(int(self.read_line()))
        except BaseException:
            self.shut_down()
            raise

    def run(self, script):
        """Runs a shell script that may call library.sh. Tests that give the same one share its outcome."""
        if script not in self.outcomes:
            folder = self.work / str(len(self.outcomes))
            with tarfile.open(fileobj=io.BytesIO(self.exchange(script.encode()))) as archive:
                archive.extractall(folder)
            self.outcomes[script] = Outcome(folder)
        outcome = self.outcomes[script]
        print(outcome.folder, *(path.read_text() for path in outcome.folder.iterdir()
                                if path.name in ("output", "messages")), sep="\n")
        assert not re.search(r"BUG|Oops|WARNING", outcome.text("dmesg"))
        assert "gave up" not in outcome.text("output")
        return outcome

    def record(self, arguments):
        return self.run(f"record {arguments}")
