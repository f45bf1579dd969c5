"""What can be tried only here: secrets under PT and on whole CPUs, and a kernel's or a cgroup's limits."""

import re

import pytest
from planted import leaked, make_secrets, plain_bytes
from recordings import info, items

SECRETS = make_secrets("guest")
# Under PT the recorder cannot know which pages of such memory have run.
MAY_BE_CODE = {"page before generated code", "page after generated code", "executable mapping",
               "shared executable mapping", "executable memfd", "executable file"}


def record_secrets(guest, options, words=""):
    outcome = guest.run(f"""
        printf %s {"".join(SECRETS)} | PASSWORD={SECRETS[-1]} secrets 600000 {words} > kinds & target=$!
        until grep -qs ^ready kinds; do doze; done
        attach {options} --duration 1s; await_recorder; kill $target""")
    planted = dict(zip(outcome.text("kinds").splitlines()[:-1], SECRETS)) | {"environment": SECRETS[-1]}
    assert len(planted) == 19
    return outcome, set(leaked(plain_bytes(outcome.recording()), planted))


@pytest.mark.parametrize("options", ["", "--full-execution", "--sample-rate 200", "-a"])
def test_no_stack_or_heap_is_stored_beside_a_trace(guest, options):
    assert record_secrets(guest, options)[1] == MAY_BE_CODE


def test_nothing_is_copied_for_a_trace_where_all_memory_is_executable(guest):
    outcome, found = record_secrets(guest, "", "all-executable")
    assert not found and "all of its data is executable" in outcome.messages


def test_samples_of_whole_cpus_keep_no_secret(guest):
    outcome, found = record_secrets(guest, "-a --engine sample --sample-rate 200")
    assert not found and items(outcome.recording(), "memory")


def test_a_container_cannot_pass_a_file_of_the_host_for_one_that_it_mapped(guest):
    """Two fresh file systems give their files the same inode numbers. Both paths exist on the host, and
    have become links inside the container."""
    outcome = guest.run("""
        mkdir -p /etc/host box/etc/host; mount -t tmpfs none /etc/host; mount -t tmpfs none box/etc/host
        for name in x y; do cp /bin/script /etc/host/$name; cp /bin/visitor box/etc/host/$name; done
        stat -c %i /etc/host/? > outside; stat -c %i box/etc/host/? > inside
        { await go; echo; } |
            confined root=box await map=/etc/host/x link=/etc/host/x map=/etc/host/y link=/nowhere > lines & target=$!
        until [ -s lines ]; do doze; done
        attach --engine sample --sample-rate 100
        kill -STOP $recorder; touch go; until grep -q 0x lines; do doze; done; kill -CONT $recorder; sleep 0.5
        kill $recorder; await_recorder; kill $target; wait $target
        umount /etc/host box/etc/host; rm -r box""")
    assert outcome.text("inside") == outcome.text("outside")
    assert {line.split()[1] for line in info(outcome.recording())["image"]} == {"/bin/confined", "[vdso]"}


def test_throttled_sampling_is_reported(guest):
    outcome = guest.run("""
        rate=/proc/sys/kernel/perf_event_max_sample_rate; before=$(cat $rate); echo 2000 > $rate
        start_target script touch=started await=go busy=1000 touch=done await=end
        attach --engine sample --sample-rate 2000
        echo 100 > $rate; touch go; await done; kill -INT $recorder; await_both
        pt-record run --sample-rate 2000 -o refused -- true 2> refusal; echo $before > $rate""")
    assert outcome.status == 0 and re.search(r"throttled sampling \d+ times.* which is now \d+", outcome.messages)
    assert "the kernel allows" in outcome.text("refusal")


def test_rings_fit_the_recorders_cgroup(guest):
    outcome = guest.run("""
        echo +memory > /sys/fs/cgroup/cgroup.subtree_control
        mkdir -p /sys/fs/cgroup/small/inner; echo 128M > /sys/fs/cgroup/small/memory.max
        pt-record run --embed none --trigger timed --slower-than 1s -o roomy.ptrec -- script slow=1
        sh -c 'echo $$ > /sys/fs/cgroup/small/inner/cgroup.procs; . /library.sh; record --trigger timed --slower-than 1s -- script slow=1'
        rmdir /sys/fs/cgroup/small/inner /sys/fs/cgroup/small""")
    assert info(outcome.folder / "roomy.ptrec")["ring size"] == ["16.0 MiB"]
    assert info(outcome.recording())["ring size"] == ["2.0 MiB"]
