"""Builds a release as a user would, installs it each way, and removes the source tree."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, need, run
from hooked import hook_flags

TOOLS = ["pt-record", "pt-decode", "pt-symbolize", "pt-export"]


def make(folder, *arguments):
    """Without the variables of the make that runs the tests, such as SANITIZE."""
    environment = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    run("make", "-C", folder, "CFLAGS=-O0", *arguments, env=environment)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def assert_main_job_runs(prefix):
    script = ("pt-record --engine software -- /bin/echo | pt-decode | pt-symbolize | tee named.ptev"
              " | pt-export -o echo.pftrace && pt-export --format folded named.ptev")
    done = run("/bin/bash", "-o", "pipefail", "-c", script, env={"PATH": f"{prefix}/bin:/usr/bin"})
    assert b";__libc_start_main;" in done.stdout
    assert Path("echo.pftrace").stat().st_size > 1000


def assert_hooks_work(prefix):
    for compiler in ("gcc", "clang"):
        run(compiler, "-O2", ROOT / "tests/demo/server.c", *hook_flags(compiler, prefix), "-o", "server")
        script = "pt-record --engine instrument -- ./server | pt-decode | pt-symbolize | pt-export --format folded"
        done = run("/bin/bash", "-o", "pipefail", "-c", script, env={"PATH": f"{prefix}/bin:/usr/bin"})
        assert b"main;handle_request;" in done.stdout


def assert_is_complete(prefix, manual_suffix=""):
    wanted = {"share/doc/pt-tools/README.md", "share/doc/pt-tools/docs/symbols.md", "lib/libpt-tools.so.1",
              "lib/pkgconfig/pt-tools-gcc.pc", "lib/pkgconfig/pt-tools-clang.pc"}
    for tool in TOOLS:
        wanted |= {f"bin/{tool}", f"share/man/man1/{tool}.1{manual_suffix}",
                   f"share/bash-completion/completions/{tool}"}
    assert wanted <= files_under(prefix)
    (header,) = (prefix / "include/pt-tools").iterdir()
    run("gcc", "-Werror", "-fsyntax-only", "-xc", header)


@pytest.mark.slow
def test_release(tmp_path):
    need("dpkg-deb", "dpkg-shlibdeps")
    make(ROOT, "dist", f"BUILD={tmp_path}")
    (archive,) = tmp_path.glob("pt-tools-*.tar.gz")
    run("tar", "xf", archive)
    source = tmp_path / archive.name.removesuffix(".tar.gz")
    staged, removed = tmp_path / "staged é root", tmp_path / "removed é root"

    make(source, "-j2", "install", "static", f"DESTDIR={staged}", "PREFIX=/opt/pt")
    make(source, "install", f"PREFIX={removed}")
    (removed / "bin/other-program").touch()
    make(source, "uninstall", f"PREFIX={removed}")
    assert files_under(removed) == {"bin/other-program"}
    make(source, "install", f"PREFIX={tmp_path}/direct")
    make(source, "deb")
    (package,) = source.glob("build/pt-tools_*_amd64.deb")
    run("dpkg-deb", "--extract", package, "package")
    assert b"libipt" in run("dpkg-deb", "--field", package, "Depends").stdout
    static = shutil.copy(source / "build/static/pt-record", "static-pt-record")
    shutil.rmtree(source)

    assert_hooks_work(tmp_path / "direct")
    assert_is_complete(staged / "opt/pt")
    assert_main_job_runs(staged / "opt/pt")
    assert_is_complete(tmp_path / "package/usr", ".gz")
    assert_main_job_runs(tmp_path / "package/usr")

    assert b"INTERP" not in run("readelf", "--program-headers", static).stdout
    shutil.copy(static, staged / "opt/pt/bin/pt-record")
    assert_main_job_runs(staged / "opt/pt")
