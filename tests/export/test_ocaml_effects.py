"""OCaml 5's effects park a call, and do not end it (tests/programs/stacks/effects.ml)."""

import fcntl
import re
import shutil
from collections import Counter

import pytest
from export.streams import STACK, calls
from export.test_stack_programs import STACKS, check_foreign, spelled_out
from harness import CACHE, export, rows, run, symbolized
from streams import rewrite

OWN = set(re.findall(r"\[@inline never\] (?:rec )?(\w+)", (STACKS / "effects.ml").read_text()))


def ocaml_5():
    """The command that compiles. Debian 12 has OCaml 4."""
    if shutil.which("ocamlopt") and int(run("ocamlopt", "-version").stdout.split(b".")[0]) >= 5:
        return ["ocamlopt"]
    if not shutil.which("micromamba"):
        pytest.skip("OCaml 5 is not installed, nor is micromamba")
    prefix = CACHE / "ocaml5"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "ocaml5.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/ocamlopt").exists():
            run("micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix", prefix, "ocaml=5")
    return ["micromamba", "run", "--prefix", prefix, "ocamlopt"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    run(*ocaml_5(), "-g", "-o", "effects", shutil.copy(STACKS / "effects.ml", folder), cwd=folder)
    return folder / "effects"


def trace(program, *options):
    """The symbolized stream, and the stacks that the program printed."""
    done = run("pt-record", "run", "--engine", "software", *options, "-o", "trace.ptrec", "--", program)
    return symbolized("trace.ptrec"), [spelled_out(line) for line in done.stdout.decode().splitlines()]


def own_name(name):
    match = re.fullmatch(r"Effects\.(\w+?)(_\d+)?", name)
    return match[1] if match and match[1] in OWN else None


def probed(stream, *options):
    probes = sorted((row for row in calls(stream, *options) if own_name(row["name"]) == "probe"),
                    key=lambda row: row["start_ns"])
    return [";".join(filter(None, map(own_name, row["path"].split(";")[:-1]))) for row in probes]


def is_uncertain(stream):
    return "cannot tell" in run("pt-export", "--format", "report", input=stream).stderr


def without_stack_names(stream):
    """As from a CPU, whose trace never says which stack is entered."""
    def change(chunk):
        payload = bytearray(chunk.payload)
        for edge in range(16, len(payload), 32) if chunk.type == b"EDGE" else ():
            if payload[edge] == STACK:
                payload[edge + 12] = 0
        return bytes(payload)

    return rewrite(stream, change)


def test_exceptions_within_a_fiber():
    run(*ocaml_5(), "-g", "-o", "raises", shutil.copy(STACKS / "raises.ml", "."))
    check_foreign("./raises", r"Raises\.(probe|dive|passes|reraises|catches)(_\d+)?")


@pytest.mark.parametrize("tail_calls", ["nested", "sibling"])
def test_each_fiber_has_its_own_stack(program, tail_calls):
    stream, stacks = trace(program, "--full-execution")
    assert probed(stream, "--tail-calls", tail_calls) == stacks
    assert not is_uncertain(stream)
    found = calls(stream, "--tail-calls", tail_calls)
    assert max(row["depth"] for row in found if "grows" not in row["path"] and "caml_program" in row["path"]) < 40


def test_a_call_lasts_from_its_entry_to_its_return(program):
    stream, stacks = trace(program, "--full-execution")
    report = {own_name(row["name"]): row for row in rows(export(stream, "--format", "report"))}
    counts = {name: int(report[name]["calls"]) for name in ("continued", "first", "second", "third", "grows")}
    assert counts == {"continued": 3, "first": 6, "second": 4, "third": 2, "grows": 2008}

    slices = calls(stream)
    for name in "continued", "innermost", "deepens":
        own = [row for row in slices if own_name(row["name"]) == name]
        starts = [row["start_ns"] for row in own if "resumed" not in row["flags"]]
        ends = [row["start_ns"] + row["dur_ns"] for row in own if "parked" not in row["flags"]]
        assert len(own) > len(starts)
        assert int(report[name]["max_ns"]) == max(end - start for start, end in zip(starts, ends, strict=True))
    assert int(report["ends_in_handler"]["max_ns"]) > int(report["continued"]["min_ns"])
    unwound = Counter(own_name(row["name"]) for row in slices if "unwound" in row["flags"])
    del unwound[None]
    assert unwound == {"asks": 3, "discontinued": 1, "innermost": 1, "middle": 1}


def test_without_stack_names_the_returns_tell_the_fibers_apart(program):
    stream, stacks = trace(program, "--full-execution")
    stream = without_stack_names(stream)
    assert probed(stream) == stacks
    assert is_uncertain(stream)


def test_a_snapshot_takes_up_fibers_that_parked_before_it(program):
    stream, stacks = trace(program, "--snapshot-size", "16K")
    domain = max((row for row in calls(stream) if own_name(row["name"])), key=lambda row: row["start_ns"])["tid"]
    found = probed(stream, "--thread", domain)
    assert {"first;asks", "second;asks", "third", "drains"} <= set(found)
    # The outer frames of a fiber that never returned to them are not known.
    assert all(stack.endswith(seen) for seen, stack in zip(found[::-1], stacks[::-1]))
