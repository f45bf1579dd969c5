"""A program's code is its own wherever it is mapped."""

import subprocess
from collections import Counter

import pytest
from harness import build_program, export, record, rows, run, symbolized
from live import need_check
from recordings import hits, plugin


def program():
    return build_program("record/moved_code.c", "-O1", "-D_GNU_SOURCE", "-fno-toplevel-reorder", "-Wl,-z,now")


def names(recording, *decode_options):
    return Counter(call["name"].partition("+")[0] for call in rows(export(symbolized(recording, decode_options), "--format", "tsv")))


@pytest.mark.parametrize("means", ["mremap", "mmap", "file", "fork"])
def test_text_that_was_moved_keeps_its_names(means):
    counts = names(record(program(), means), "--strict")
    assert (counts["handle"], counts["parse"], counts["[jit]"]) == (15, 15, 0)


@pytest.mark.parametrize("means", ["patch", "patch-executable", "mmap-and-patch"])
@pytest.mark.parametrize("engine", ["fast", "libipt"])
def test_patched_text_keeps_its_names_and_runs_as_patched(means, engine):
    counts = names(record(program(), means), "--strict", "--engine", engine)
    assert (counts["handle"], counts["parse"], counts["replacement"], counts["[jit]"]) == (15, 15, 10, 0)


def test_other_code_at_the_same_address_does_not_get_the_names():
    counts = names(record(program(), "generate"), "--strict")
    assert (counts["handle"], counts["[jit]"]) == (5, 10)


def test_a_trigger_follows_the_moved_text():
    recording = record(program(), "mremap", options=["--full-execution", "--trigger", "handle", "--multi-snapshot"])
    assert [hit["cause"] for hit in hits(recording)].count("hit") == 15


def test_a_library_from_a_memfd_has_its_names():
    counts = names(record(program(), plugin()), "--strict")
    assert (counts["plugin_entry"], counts["first_helper"], counts["[jit]"]) == (1, 1, 0)


@pytest.mark.parametrize("means, function", [("mmap", "parse"), ("file", "parse"), ("patch", "replacement")])
@pytest.mark.parametrize("attaches", [False, True])
def test_samples_in_such_code_have_names_and_stacks(means, function, attaches):
    need_check("sample engine")
    options = ["--engine", "sample", "--sample-rate", "4000", "--duration", "150ms", "-o", "t"]
    with subprocess.Popen([program(), means, "stay"] if attaches else ["pt-record", *options, "--", program(), means, "stay"],
                          stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            if attaches:
                run("pt-record", "attach", "-p", process.pid, *options)
            else:
                while run("pt-record", "verify", "t", status=None).returncode:
                    assert process.poll() is None
        finally:
            process.terminate()
    stacks = export(symbolized("t"), "--format", "folded").decode()
    assert f"main;serve;handle;{function} " in stacks and "[jit]" not in stacks
