import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import address_of, build_program, need, record, run
from symbolize.programs import build_id, events_of, line_of, name, names_in, orders


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)


def split(program):
    """Strips the program, and returns its debug file, which is put where nothing looks."""
    debug_file = Path("vault/orders.dbg")
    debug_file.parent.mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)
    return debug_file


def put(file, destination):
    Path(destination).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, destination)


def assert_fully_named(events, program, *options):
    assert {"handle", "book", "bare_label"} <= names_in(name(events, *options)[0], program)
    locations, _ = name(events, "--lines", *options)
    assert line_of("the call to book") in [location.line for location in locations]


PLACES = {
    "by build id": ("debug/.build-id/{id:.2}/{rest}.debug", "--debug-dir", "debug"),
    "by link name": ("debug é/orders.dbg", "--debug-dir", ".", "--debug-dir", "debug é"),
    "unstripped copy": ("debug/orders", "--debug-dir", "debug"),
    "beside the program": ("orders.dbg",),
    "in .debug": (".debug/orders.dbg",),
    "symfs": ("root{program}", "--symfs", "root"),
    "symfs debug folder": ("root/usr/lib/debug/.build-id/{id:.2}/{rest}.debug", "--symfs", "root"),
    "perf's cache": ("home/.debug/.build-id/{id:.2}/{rest}/debug",),
    "an older perf's cache": ("home/.debug/.build-id/{id:.2}/{rest}",),
}


def test_finds_debug_files():
    program = orders()
    debug_file, identity = split(program), build_id(program)
    events = events_of(program)
    assert "handle" not in names_in(name(events)[0], program)
    for pattern, *options in PLACES.values():
        path = pattern.format(id=identity, rest=identity[2:], program=program)
        put(debug_file, path)
        assert_fully_named(events, program, *options)
        os.remove(path)
        shutil.rmtree("home", ignore_errors=True)  # the two layouts use one name for a folder and a file


def test_nameless_code_is_named_by_its_start_and_listed():
    program = orders()
    start = address_of("t book", program)
    split(program)
    locations, messages = name(events_of(program))
    assert f"orders+{start:#x}" in names_in(locations, program)
    (line,) = messages.splitlines()
    assert "orders" in line and "--debug-dir" in line


def test_cold_part_in_a_debug_file_is_its_parent():
    program = orders()
    start = address_of("t handle.cold", program)
    split(program)
    locations, _ = name(events_of(program), "--debug-dir", "vault")
    (cold,) = (each for each in locations if (each.path, each.address) == (str(program), start))
    assert (cold.name, cold.flags) == ("handle", 2)


def test_another_build_is_refused():
    program = orders()
    split(program)
    identity, events = build_id(program), events_of(program)
    other = orders("-O1")
    locations, messages = name(events, "--lines")
    assert "handle" not in names_in(locations, program)
    (warning,) = (line for line in messages.splitlines() if "not used" in line)
    assert identity in warning and build_id(other) in warning and str(other) in warning


def test_link_checksum_stands_in_for_a_build_id():
    program = orders("-Wl,--build-id=none")
    put(split(program), "orders.dbg")
    events = events_of(program)
    assert_fully_named(events, program)
    with open("orders.dbg", "ab") as file:
        file.write(b"changed")
    locations, messages = name(events)
    assert "handle" not in names_in(locations, program)
    assert "orders.dbg: no build id or checksum" in messages


def test_mini_debug_info():
    need("xz")
    program = orders()
    debug_file = split(program)
    run("objcopy", "--strip-debug", debug_file)
    run("xz", debug_file)
    run("objcopy", "--add-section", f".gnu_debugdata={debug_file}.xz", program)
    assert {"handle", "book"} <= names_in(name(events_of(program))[0], program)

    os.truncate(f"{debug_file}.xz", 100)
    run("objcopy", "--update-section", f".gnu_debugdata={debug_file}.xz", program)
    assert ".gnu_debugdata are corrupt" in name(events_of(program))[1]


def test_system_debug_folder():
    locations, _ = name(events_of(orders()), "--lines")
    malloc = next(location for location in locations if location.name == "malloc")
    identity = build_id(malloc.path)
    if not Path(f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug").exists():
        pytest.skip("libc6-dbg is not installed")
    assert malloc.function_line[0].endswith("malloc/malloc.c")
    assert "_int_malloc" in names_in(locations, malloc.path)


def wait_until_served(server, url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        try:
            return opener.open(url).close()
        except OSError:
            time.sleep(0.1)
    pytest.fail("debuginfod ended")


@contextmanager
def serving_vault(monkeypatch, awaited):
    """A debuginfod for the folder `vault`, once it has the file at the URL path `awaited`."""
    need("debuginfod")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shim = build_program("names/loopback_only.c", "-shared", "-fPIC")
    with subprocess.Popen(["debuginfod", "-d", ":memory:", "-p", str(port), "-F", "vault"],
                          env={**os.environ, "LD_PRELOAD": str(shim)},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            wait_until_served(server, url + awaited)
            monkeypatch.setenv("DEBUGINFOD_URLS", url)
            monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", os.path.abspath("cache"))
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            yield
        finally:
            server.kill()


def test_debuginfod(monkeypatch):
    program = orders()
    split(program)
    events = events_of(program)
    with serving_vault(monkeypatch, f"/buildid/{build_id(program)}/debuginfo"):
        assert_fully_named(events, program)


def test_debuginfod_gives_the_code_that_was_not_embedded(monkeypatch):
    program = orders()
    recording = record(program, options=("--full-execution", "--embed", "none"))
    expected, awaited = run("pt-decode", "--text", recording).stdout, f"/buildid/{build_id(program)}/executable"
    Path("vault").mkdir()
    program.rename("vault/orders")
    assert "no code for" in run("pt-decode", "--strict", recording, status=3).stderr
    with serving_vault(monkeypatch, awaited):
        assert run("pt-decode", "--text", "--strict", recording).stdout == expected


def test_unreachable_debuginfod_is_reported_once(monkeypatch):
    need("debuginfod")
    program = orders()
    split(program)
    events = events_of(program)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:%d" % not_listening.getsockname()[1])
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", os.path.abspath("cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        locations, messages = name(events, "--lines")
    assert messages.count("debuginfod failed") == 1
    assert "puts@plt" in names_in(locations, program)


def test_mistyped_folder_is_an_error():
    done = run("pt-symbolize", "--debug-dir", "nowhere", status=1)
    assert "--debug-dir nowhere: No such file" in done.stderr
