"""Spans that no call encloses: --key, and --trigger @busy."""

import re
import shutil
import time
from signal import SIGCONT, SIGSTOP

import pytest
from accuracy.verdict import parse_verdict
from harness import build_program, export, rows, run, symbolized
from live import attached, need_check, recorder_for, started
from recordings import hits, info, losses

MS = 10**6
PAIRED = ["--trigger", "submit", "--until", "finish", "--slower-than", "100ms"]
USERS = ["root", "ordinary"]


def program():
    return build_program("record/queues.c", "-O2", "-pthread", "-D_GNU_SOURCE")


def record_as(user, mode, *options, built=None):
    """The recording, the recorder's messages, and what the program's own clock says of its slow part."""
    with recorder_for(user) as account:
        done = run(*account.command, "run", "--engine", "sample", *options, "-o", account.folder / "t", "--",
                   shutil.copy(built or program(), account.folder), mode, **account.identity)
        shutil.copy(account.folder / "t", "t")
    own = re.search(rb"slow (\d+)", done.stdout)
    return "t", done.stderr, own and int(own[1])


def explained(recording):
    return parse_verdict(export(symbolized(recording), "--explain").decode())


# ---- --key


@pytest.mark.parametrize("user, mode", [("root", "queue"), ("root", "tailgate"), ("ordinary", "queue")])
def test_a_key_follows_a_job_into_the_queue_of_another_thread(user, mode):
    recording, _, export_ns = record_as(user, mode, *PAIRED, "--key", "0,1", "--multi-snapshot")
    hit, = hits(recording)
    assert hit["arg0"] == 80 and 100 * MS < hit["dur_ns"] and info(recording)["spans"][0].startswith("timed=120 untimed=0")
    verdict = explained(recording)
    assert verdict.sure and verdict.stages[0].kind == "queue" and "export_report" in verdict.path
    assert verdict.stages[0].ns >= 0.8 * min(export_ns, hit["dur_ns"])


@pytest.mark.parametrize("user", USERS)
def test_a_key_tells_overlapping_jobs_apart(user):
    recording, _, own_ns = record_as(user, "overlap", *PAIRED, "--key", "0,1")
    hit, = hits(recording)
    assert hit["arg0"] == 80 and 0.9 * own_ns <= hit["dur_ns"] <= own_ns
    assert explained(recording).stages[0].kind == "aside"


def test_a_key_works_with_the_software_engine():
    run("pt-record", "--engine", "software", *PAIRED, "--key", "0,1", "-o", "t", "--", program(), "overlap")
    assert [hit["arg0"] for hit in hits("t")] == [80]


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("mode", ["queue", "overlap"])
def test_without_a_key_the_recorder_asks_for_one(user, mode):
    recording, messages, _ = record_as(user, mode, *PAIRED)
    assert "--key N" in messages and "spans-crossed" in [loss["kind"] for loss in losses(recording)]


def test_open_spans_are_bounded_and_the_dropped_are_counted():
    recording, messages, _ = record_as("root", "flood", *PAIRED, "--key", "0")
    assert sum(loss.get("count", 0) for loss in losses(recording)) == 100_000 and "could not be timed" in messages


def test_a_stuck_job_is_caught_by_its_key():
    recording, _, _ = record_as("root", "queue", "--trigger", "submit", "--until", "finish", "--key", "0,1", "--stuck-after", "100ms")
    assert [(hit["cause"], hit["arg0"]) for hit in hits(recording)] == [("stuck", 80)]


# ---- @busy


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("mode", ["poll", "queue"])
def test_a_program_with_no_sockets_gets_its_busy_stretches_timed(user, mode):
    recording, messages, own_ns = record_as(user, mode, "--slower-than", "100ms")
    hit, = hits(recording)
    assert "(@busy)" in messages and own_ns <= hit["dur_ns"] < own_ns + 100 * MS
    verdict = explained(recording)
    assert verdict.text.startswith("[busy]") and "export_report" in verdict.path


@pytest.mark.parametrize("user", USERS)
def test_a_sleep_in_a_job_is_work_though_it_has_the_address_and_stack_of_the_idle_wait(user):
    recording, _, own_ns = record_as(user, "drowsy", "--trigger", "@busy", "--slower-than", "100ms")
    hit, = hits(recording)
    assert own_ns <= hit["dur_ns"] < own_ns + 100 * MS


@pytest.mark.parametrize("user", USERS)
def test_a_stuck_loop_is_caught(user):
    recording, _, own_ns = record_as(user, "poll", "--trigger", "@busy", "--stuck-after", "60ms")
    hit, = hits(recording)
    assert hit["cause"] == "stuck" and 60 * MS <= hit["dur_ns"] < own_ns


@pytest.mark.parametrize("user", USERS)
def test_a_sleep_that_goes_on_after_a_stop_is_not_work(user):
    with recorder_for(user) as account, started("sleep", 2, **account.own) as sleeper, \
            attached(sleeper.pid, "--slower-than", "500ms", "--stuck-after", "1s", program=account.command, **account.identity) as recorder:
        for signal in SIGSTOP, SIGCONT:
            time.sleep(0.05)
            sleeper.send_signal(signal)
        assert [hit["cause"] for hit in hits(recorder.wait())] == ["exit"]


@pytest.mark.parametrize("user, options", [*((user, ["--trigger", "@busy", "--slower-than", "100ms", "--multi-snapshot"]) for user in USERS),
                                           ("root", ["--full-execution"])])
def test_a_go_thread_that_has_no_goroutine_is_not_busy(user, options):
    recording, _, _ = record_as(user, "", *options, built=build_program("record/monitor.go"))
    groups = rows(export(symbolized(recording), "--outliers", "--format", "tsv"))
    assert [group for group in groups if group["kind"] == "waiting" and "runtime.mstart" in group["path"]] == []
    assert "main.exportReport" in max(groups, key=lambda group: int(group["dur_ns"]))["path"]


@pytest.mark.parametrize("engine", ["software", "sample"])
@pytest.mark.parametrize("mode", ["poll", "queue"])
def test_with_no_trigger_the_longest_busy_stretch_is_explained(engine, mode):
    if engine == "sample":
        need_check("breakpoints")
    run("pt-record", "--engine", engine, "--full-execution", "-o", "t", "--", program(), mode)
    verdict = explained("t")
    assert verdict.text.startswith("[busy]") and "export_report" in verdict.path
