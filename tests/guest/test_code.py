"""The recording has the code that ran: files, generated code, containers and the kernel."""

import re

import pytest
from guest.reading import instructions, summary, visited
from harness import rows, run
from recordings import info, items, script


def test_code_without_a_file_is_saved(guest):
    recording = guest.record("-- script generate=3 sleep=1500 generate=9 signal-parent=12 sleep=1000").recording()
    assert [page["bytes"][:2] for page in items(recording, "memory") if any(page["bytes"])] == \
        [b"\xb8\x03", b"\xb8\x09"]
    names = b"".join(piece["bytes"] for piece in items(recording, "attachment"))
    assert re.findall(rb"generated_\d", names) == [b"generated_3", b"generated_9"]
    assert any(line.endswith(" [vdso]") for line in info(recording)["image"])


def test_a_deleted_program_is_found(guest):
    recording = guest.run("""
        cp /bin/script /tmp/doomed
        start_target /tmp/doomed touch=started await=go blocks=10 hit=4 await=end
        rm /tmp/doomed
        attach --trigger marker; touch go; await_both""").recording()
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", script()).stdout.decode())[1]
    assert f"{build_id} /tmp/doomed (deleted)" in info(recording)["image"]
    assert summary(recording, "arg0") == [("hit", 4)]


def test_data_that_takes_the_place_of_code_is_not_saved(guest):
    recording = guest.record("-- visitor mapped=2 sleep=1500 data=private signal-parent=12 sleep=1000").recording()
    pages = [page["bytes"] for page in items(recording, "memory")]
    assert pages[-1].startswith(b"\x90\xc3") and not any(b"private" in page for page in pages)


@pytest.mark.parametrize("scenario, sizes", [
    ("record -- visitor dumped=2 dumped=3 dumped=4", [2, 3, 4]),
    ("record --full-execution -- visitor dumped=2 dumped=3 sleep=300 dumped=4", [2, 3, 4]),
    ("start_target visitor dumped=2 touch=started await=go dumped=3 dumped=4; attach; touch go; await_both", [3, 4]),
    ("record -- visitor drift=1000 dumped=2 dumped=3 dumped=4", [2, 3, 4]),
], ids=["snapshot", "full", "attach", "clocks apart"])
def test_a_jitdump_gives_each_version_of_rewritten_code(guest, scenario, sizes):
    assert visited(guest.run(scenario).recording()) == [f"dumped_{size}" for size in sizes for _ in range(size)]


def test_a_containers_programs_and_perf_map_are_found(guest):
    """It has its own pids and mounts. The programs and /tmp exist only inside, and `brief` is gone
    before the recorder learns of it."""
    recording = guest.run("""
        start_target unshare -m -p -f sh -c 'mkdir /etc/box && mount -t tmpfs none /etc/box &&
            cp /bin/visitor /etc/box/inner && cp /bin/visitor /etc/box/brief && mount -t tmpfs none /tmp &&
            /etc/box/inner touch=started await=go && /etc/box/brief visit && touch written &&
            exec /etc/box/inner await=again sleep=1500 visit mapped=3 hit=8 await=end'
        start_recorder -p $(cat /proc/$target/task/$target/children) --trigger landmark --embed code
        kill -STOP $recorder; touch go; await written; kill -CONT $recorder
        touch again; await_both""").recording()
    assert summary(recording, "arg0") == [("hit", 8)]
    assert visited(recording) == ["landmark"] * 4 + ["mapped_3"] * 3
    assert {"/etc/box/inner", "/etc/box/brief"} <= {line.split()[1] for line in info(recording)["image"]}


def test_a_process_whose_main_thread_has_exited(guest):
    recording = guest.run("""
        start_target visitor leave-main sleep=200 touch=started await=go visit mapped=3 hit=2 await=end
        attach --trigger landmark --embed code; touch go; await_both""").recording()
    assert visited(recording) == ["landmark"] * 2 + ["mapped_3"] * 3
    assert info(recording)["command"][0].startswith("visitor leave-main")


def test_kernel_text_and_symbols_are_embedded(guest):
    outcome = guest.run("""
        address_of() { awk "\\$3 ~ /^($1)\\$/ { print \\$1; exit }" /proc/kallsyms; }
        device thunk_allocator $(address_of 'module_alloc|execmem_alloc')
        record --trace-kernel-only --trigger landmark -- \\
            visitor visit=$(cat /sys/module/stand_in_pt/parameters/thunk) visit=0x$(address_of __x64_sys_getpid) hit=1
        keep_only_listings""")
    assert outcome.status == 0 and outcome.messages.count("\n") == 1
    listing = outcome.text("listing")
    pieces = [(int(address), int(size))
              for address, size in re.findall(r'"address": (\d+), "size": (\d+)', listing)]
    assert sum(size for _, size in pieces) > 8 << 20
    assert any(address >= 0xffffffffc0000000 for address, _ in pieces), "the module is missing"
    assert '"attachment", "kind": 3' in listing
    assert re.search(r"^traces: +kernel$.*^event: +hit", outcome.text("description"), re.M | re.S)
    events = rows(outcome.text("events").encode())
    assert "gap" not in [event["kind"] for event in events], "the thunk's page is missing"
    assert instructions(events)[1] == "__x64_sys_getpid"
