"""Recordings that keep their code in a shared folder."""

import fcntl
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import streams
from harness import ROOT, build_program, record, run

SAMPLE = ROOT / "tests/samples/recording-v1.ptrec"


def program(name="tiny"):
    """A copy, which a test removes so that only the store has its code."""
    return Path(shutil.copy(build_program("decode/tiny.c", "-O1", "-nostdlib", "-static", "-Wl,--build-id",
                                          f"-Wl,--defsym={name}=1"), name)).resolve()


def stored(name="tiny", output="thin.ptrec", store="code"):
    path = program(name)
    record(path, options=["--full-execution", "--store", store], output=output)
    path.unlink()
    return output


def events(recording, *options, status=0, **more):
    done = run("pt-decode", *options, "-", input=Path(recording).read_bytes(), status=status, **more)
    return run("pt-symbolize", "--text", input=done.stdout, status=status).stdout, done.stderr


def entries():
    return sorted(Path("code").glob("*.ptcode"))


def test_a_stored_recording_decodes_from_a_store_that_has_moved():
    stored()
    assert b"IDAT" not in {chunk.type for chunk in streams.chunks(Path("thin.ptrec").read_bytes())}
    shutil.move("code", "elsewhere")
    text, messages = events("thin.ptrec", "--store", "elsewhere", "--strict")
    assert text.count(b"\tleaf\t") >= 5 and messages == ""
    assert events("thin.ptrec", env={**os.environ, "PT_STORE": "elsewhere"})[0] == text


def test_many_recorders_at_once_store_each_file_once():
    command = ["pt-record", "run", "--engine", "software", "--store", "code", "-o"]
    recorders = [subprocess.Popen([*command, f"{number}.ptrec", "--", "true"], stderr=subprocess.DEVNULL)
                 for number in range(4)]
    assert [recorder.wait() for recorder in recorders] == [0] * 4
    assert len(entries()) == run("pt-record", "info", "0.ptrec").stdout.count(b"\nimage:")
    assert {path.suffix for path in Path("code").iterdir()} == {".ptcode", ".ptstore"}
    run("pt-record", "verify", "--store", "code", *Path().glob("*.ptrec"))
    assert Path("0.ptrec").stat().st_size < sum(entry.stat().st_size for entry in entries()) / 10


def test_pack_moves_code_in_and_out_and_loses_nothing():
    original = SAMPLE.read_bytes()
    end = list(streams.chunks(original))[-1].start
    original = original[:end] + streams.chunk(b"XTRA", b"later", required=False) + original[end:]
    Path("a.ptrec").write_bytes(original * 2)
    run("pt-record", "pack", "--store", "code", "a.ptrec", "-o", "a.ptrec")
    assert Path("a.ptrec.old").read_bytes() == original * 2 and b"IDAT" not in Path("a.ptrec").read_bytes()
    assert events("a.ptrec", "--store", "code") == events("a.ptrec.old")
    assert run("pt-record", "pack", "--store", "code", "--self-contained", "a.ptrec").stdout == original * 2


def test_packing_and_recording_store_the_same_entry():
    stored()
    before = entries()
    run("pt-record", "pack", "--store", "code", record(program()), "-o", "packed.ptrec")
    assert entries() == before


def test_a_missing_entry_is_named_with_its_file_and_build_id():
    stored()
    build_id = re.search(rb"image: +(\w+) \S+/tiny", run("pt-record", "info", "thin.ptrec").stdout)[1].decode()
    for entry in entries():
        entry.unlink()
    complaint = rf"the store lacks the code of \S+/tiny \(build id {build_id}\).*code/\w{{32}}\.ptcode"
    assert re.search(complaint, events("thin.ptrec", "--store", "code", "--strict", status=None)[1])
    assert re.search(complaint, run("pt-record", "verify", "--store", "code", "thin.ptrec", status=3).stderr)
    assert re.search(complaint, run("pt-record", "pack", "--store", "code", "--self-contained", "thin.ptrec",
                                    status=1).stderr)
    assert "--store or PT_STORE" in run("pt-record", "verify", "thin.ptrec", status=3).stderr
    assert "--store or PT_STORE" in events("thin.ptrec")[1]


@pytest.mark.parametrize("harm", ["flip", "cut", "swap", "rewrite"])
def test_a_damaged_entry_is_found_and_the_next_recording_mends_it(harm):
    stored("other", "other.ptrec")
    other, = entries()
    stored()
    entry, = set(entries()) - {other}
    good = entry.read_bytes()
    code = [chunk for chunk in streams.chunks(good) if chunk.type == b"IDAT"][-1]
    entry.write_bytes({
        "flip": good[:code.end - 5] + bytes([good[code.end - 5] ^ 1]) + good[code.end - 4:],
        "cut": good[:code.start],
        "swap": other.read_bytes(),
        "rewrite": good[:code.start] + good[code.end:],
    }[harm])
    assert entry.name in run("pt-record", "verify", "--store", "code", "thin.ptrec", status=3).stderr
    if harm != "rewrite":  # its checksums hold, and only the hash tells
        assert entry.name in events("thin.ptrec", "--store", "code", status=3)[1]
    stored(output="again.ptrec")
    run("pt-record", "verify", "--store", "code", "thin.ptrec", "again.ptrec")


def test_prune_removes_only_what_no_recording_uses():
    stored()
    Path("code/notes.txt").write_text("mine")
    kept = entries()
    stored("other", "other.ptrec")
    assert "would remove 1 file" in run("pt-record", "prune", "--dry-run", "code", "thin.ptrec").stderr
    run("pt-record", "prune", "code", "thin.ptrec", "other.ptrec")
    assert len(entries()) == len(kept) + 1
    run("pt-record", "prune", "code", "thin.ptrec")
    assert entries() == kept and Path("code/notes.txt").exists()


def test_prune_removes_nothing_when_in_doubt():
    stored()
    stored("other", "other.ptrec")
    before = entries()
    Path("cut.ptrec").write_bytes(Path("other.ptrec").read_bytes()[:100])
    for unreadable in ("cut.ptrec", "absent.ptrec", ROOT / "README.md"):
        assert "nothing was removed" in run("pt-record", "prune", "code", "thin.ptrec", unreadable, status=1).stderr
    run("pt-record", "prune", "code", status=2)
    writer = os.open("code", os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_SH)
    assert "being written" in run("pt-record", "prune", "code", "thin.ptrec", status=1).stderr
    os.close(writer)
    assert entries() == before


def test_prune_removes_nothing_for_recordings_of_another_store_or_of_none():
    stored()
    stored("other", "other.ptrec")
    stored("third", "lacking.ptrec", store="elsewhere")
    stored("tiny", "subset.ptrec", store="elsewhere")
    record(program(), output="whole.ptrec")
    record(program(), options=["--embed", "none"], output="bare.ptrec")
    before = entries()
    for wrong, reason in [(["lacking.ptrec"], "lacks"), (["subset.ptrec"], "another store"),
                          (["whole.ptrec"], "uses no store"), (["bare.ptrec"], "none of the recordings"),
                          (["thin.ptrec", "subset.ptrec"], "another store"), (["thin.ptrec", "whole.ptrec"], "uses no store")]:
        complaint = run("pt-record", "prune", "code", *wrong, status=1).stderr
        assert reason in complaint and "nothing was removed" in complaint
    assert entries() == before


def test_a_store_that_was_moved_or_merged_is_pruned():
    stored()
    stored("other", "other.ptrec")
    stored("third", "third.ptrec", store="elsewhere")
    run("sh", "-c", "mv code moved && cp elsewhere/* moved")
    assert "removed 1 file" in run("pt-record", "prune", "moved", "thin.ptrec", "third.ptrec").stderr
    run("pt-record", "verify", "--store", "moved", "thin.ptrec", "third.ptrec")


def test_pack_gives_a_recording_to_a_store_only_if_that_has_its_code():
    stored()
    assert "lacks the code" in run("pt-record", "pack", "--store", "new", "thin.ptrec", "-o", "out", status=1).stderr
    shutil.copy(entries()[0], "new")
    run("pt-record", "prune", "new", "thin.ptrec", status=1)
    run("pt-record", "pack", "--store", "new", "thin.ptrec", "-o", "thin.ptrec")
    run("pt-record", "prune", "new", "thin.ptrec")
    assert not Path("out").exists()


def test_parts_that_come_long_after_their_image_are_stored_and_unpacked():
    record("true", output="early.ptrec")
    data = Path("early.ptrec").read_bytes()
    first_kinds = (b"INFO", b"IMAG")
    in_order = sorted(streams.chunks(data), key=lambda chunk: chunk.type not in first_kinds)
    Path("late.ptrec").write_bytes(data[:streams.FILE_HEADER_SIZE] + b"".join(data[each.start:each.end] for each in in_order))
    files = {}
    for name in ("early", "late"):
        run("pt-record", "unpack", f"{name}.ptrec", name)
        run("pt-record", "pack", "--store", f"{name}/code", f"{name}.ptrec", "-o", f"{name}/thin")
        assert b"IDAT" not in {chunk.type for chunk in streams.chunks(Path(name, "thin").read_bytes())}
        files[name] = {path.relative_to(name): path.read_bytes() for pattern in ("symfs/**/*", "code/*.ptcode")
                       for path in Path(name).glob(pattern) if path.is_file()}
    assert files["early"] == files["late"] and len(files["late"]) >= 6


def test_a_store_that_cannot_be_made_stops_the_run_before_it_starts():
    done = run("pt-record", "run", "--engine", "software", "--store", "no/such", "-o", "t.ptrec", "--", "touch", "ran",
               status=125)
    assert "cannot make the store no/such" in done.stderr and not Path("ran").exists()


def test_the_sample_of_a_stored_recording():
    samples = ROOT / "tests/samples"
    assert events(samples / "stored-v1.ptrec", "--store", samples / "store", "--strict") == events(SAMPLE)
    run("pt-record", "verify", "--store", samples / "store", samples / "stored-v1.ptrec")


def test_the_sample_of_a_recording_that_knows_its_store():
    samples = ROOT / "tests/samples"
    shutil.copytree(samples / "store", "code")
    assert events(samples / "stored-with-id-v1.ptrec", "--store", "code", "--strict") == events(SAMPLE)
    run("pt-record", "prune", "code", samples / "stored-with-id-v1.ptrec", status=1)
    run("pt-record", "prune", "code", samples / "stored-v1.ptrec")
    Path("code/0123456789abcdef.ptstore").touch()
    run("pt-record", "prune", "code", samples / "stored-with-id-v1.ptrec")
