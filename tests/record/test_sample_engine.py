"""The sample engine on this machine's kernel, against live services that time themselves."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import build_program, decode, export, need, rows, run, shell, symbolized
from live import attached, need_check, ordinary_user, recorder_for, redis, started
from recordings import details, hits, info, items, script, snapshot_numbers

MS = 1_000_000
SPIKE = 40 * MS
SECRET = "hunter2-Correct/Horse+Battery=Staple"
CULPRITS = {"compute": "rebuild_index", "sleep": "back_off", "read": "ask_backend", "faults": "touch_pages"}
SLOW_CALLS = ["--engine", "sample", "--trigger", "handle", "--slower-than", "30ms"]


@pytest.fixture(autouse=True)
def finding():
    return need_check("sample engine")


@pytest.fixture
def root(finding):
    if finding != "yes":
        pytest.skip(f"sampling the kernel needs root: {finding}")


def program():
    return build_program("record/service.c", "-O2", "-fomit-frame-pointer", "-pthread")


@contextmanager
def service(*words, prefix=(), path=None, **options):
    with started(*prefix, path or program(), *words, stdin=PIPE, stdout=PIPE, bufsize=1, **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def spike(process):
    """Asks for a slow request. Returns its length by the program's own clock, from inside and from outside."""
    process.stdin.write("\n")
    return [int(word) for word in process.stdout.readline().split()]


def stacks(recording, *options):
    """Self time by path, from the thread's first frame down."""
    lines = export(symbolized(recording), "--format", "folded", *options).decode().splitlines()
    return {path: int(weight) for path, weight in (line.rsplit(" ", 1) for line in lines)}


def samples(recording, cause):
    return [event for event in decode(recording) if event["kind"] == "sample" and details(event)["cause"] == cause]


def catch_spike(kind, *words, **options):
    """A loaded machine can make any call slow, so all slow ones are kept, and the planted one is found by its time."""
    recorder_options = {key: value for key, value in options.items() if key != "path"}
    options.pop("program", None)
    with (service(kind, *words, **options) as process,
          attached(process.pid, *SLOW_CALLS, "--keep-slowest", 20, **recorder_options) as recorder):
        time.sleep(0.3)
        start = time.monotonic_ns()
        own_time = spike(process)
        end = time.monotonic_ns()
        recording = recorder.stop()
    hit = max((hit for hit in hits(recording) if start < hit["time_ns"] < end), key=lambda hit: hit["dur_ns"])
    return recording, hit, own_time, recorder.messages


def only(hit):
    """Options that pick this call, whatever else the machine has made slow."""
    return ["--thread", hit["tid"], "--time", f"{hit['time_ns'] - hit['dur_ns']}..{hit['time_ns']}"]


def assert_blamed(recording, hit, culprit):
    window = f"{hit['time_ns'] - hit['dur_ns']}..{hit['time_ns']}"
    stream = symbolized(recording, ["--time", window])
    lines = export(stream, "--format", "folded").decode().splitlines()
    inside = sum(int(line.rsplit(" ", 1)[1]) for line in lines if f";main;serve;handle;look_up;{culprit}" in line)
    assert inside > 0.75 * SPIKE, lines


@pytest.mark.parametrize("kind", CULPRITS)
def test_a_planted_spike_is_caught_timed_and_blamed(kind, root):
    recording, hit, own_time, messages = catch_spike(kind, "busy")
    inside, outside = own_time
    assert inside <= hit["dur_ns"] <= outside
    assert "samples cover the whole call" in messages
    assert_blamed(recording, hit, CULPRITS[kind])
    blame = rows(export(symbolized(recording), "--explain", *only(hit), "--format", "tsv"))
    assert f"handle;look_up;{CULPRITS[kind]}" in blame[0]["path"]
    assert not any("innocent" in row["path"] for row in blame)


def test_a_wait_has_its_stack_among_threads_that_switch_all_the_time():
    recording, hit, _, _ = catch_spike("sleep", "chatter")
    assert_blamed(recording, hit, "back_off")


@pytest.mark.parametrize("kind", ["compute", "sleep"])
def test_an_ordinary_user_catches_a_spike_too(kind):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if kind == "sleep" and scope.exists() and scope.read_text() != "0\n":
        pytest.skip("kernel.yama.ptrace_scope is not 0")
    with ordinary_user() as (folder, identity):
        report = run(folder / "pt-record", "check", status=None, **identity).stdout.decode()
        recording, hit, _, messages = catch_spike(kind, path=shutil.copy(program(), folder),
                                                  program=[folder / "pt-record"], **identity)
    assert re.search("^sample engine +yes, in user code; root would add", report, re.M)
    assert re.search("^wake-ups +no: .*root", report, re.M)
    assert "root would add" in messages and info(recording)["traces"] == ["user"]
    assert_blamed(recording, hit, CULPRITS[kind])


def test_attach_samples_where_there_is_no_pt_and_run_names_the_engine():
    if Path("/sys/bus/event_source/devices/intel_pt").exists():
        pytest.skip("this machine has Intel PT")
    with service("sleep") as process, attached(process.pid) as recorder:
        assert info(recorder.stop())["engine"] == ["sample"]
    assert len([line for line in recorder.messages.splitlines() if "sample engine is used" in line]) == 1
    assert "--engine sample" in run("pt-record", "-o", "t", "--", "true").stderr


def test_the_ring_holds_the_last_seconds_and_the_stack_of_an_older_wait():
    with service("sleep") as process, attached(process.pid, "-sampling") as recorder:
        time.sleep(3.5)
        recording = recorder.stop()
    (end,) = hits(recording)
    times = [int(event["time_ns"]) for event in decode(recording) if event["kind"] == "sample"]
    assert 2000 * MS < end["time_ns"] - min(times) <= 3000 * MS
    # This thread has been blocked since before the attach.
    assert sum(weight for path, weight in stacks(recording).items() if ";backend;" in path) > 2000 * MS
    assert run("pt-record", "verify", recording).stdout.decode().strip().endswith(f"samples: {len(times)}")


def test_a_small_ring_is_overwritten_and_says_what_it_lacks():
    with (service("compute") as process,
          attached(process.pid, *SLOW_CALLS, "--snapshot-size", "4K", "--sample-rate", 10000) as recorder):
        time.sleep(0.1)
        spike(process)
        recorder.wait()
    assert re.search(r"samples cover the (last .* of the|whole) call", recorder.messages)
    assert len(samples(recorder.output, "timer")) < 40 * os.cpu_count()


@pytest.mark.parametrize("user", ["root", "root-without-bpf", "ordinary"])
def test_samples_do_not_keep_step_with_a_program_that_has_their_period(user):
    with recorder_for(user) as account:
        metronome = shutil.copy(build_program("record/metronome.c", "-O2"), account.folder)
        run(*account.command, "run", "--engine", "sample", "--full-execution", "-o", account.folder / "t", "--", metronome,
            **account.identity)
        text = export(symbolized(account.folder / "t"), "--format", "folded", "--on-cpu").decode()
    on, off = (sum(map(int, re.findall(rf";{name}\b.* (\d+)$", text, re.MULTILINE))) for name in ("on_beat", "off_beat"))
    assert 0.1 < on / (on + off) < 0.35


@pytest.mark.parametrize("rate", [500, 4000])
def test_run_samples_children_and_threads_at_the_rate_that_is_asked(rate):
    done = shell(f"pt-record run --engine sample --full-execution --sample-rate {rate} -o t -- "
                 f"bash -c 'for i in 1 2 3 4; do echo; done | {program()} compute; times >&2; exit 7'", status=7)
    assert info("t")["mode"] == ["full execution, by CPU"]
    period, = {int(details(event)["period_ns"]) for event in samples("t", "timer")}
    assert period == pytest.approx(1.005 * 10**9 / rate, rel=1e-4), "the timer's own period, which is half a percent long"
    user, system = (float(seconds) for seconds in re.findall(r"0m([\d.]+)s", done.stderr)[-2:])
    assert 0.6 * user < len(samples("t", "timer")) / rate < 1.5 * (user + system) + 0.05
    assert any(";main;serve;handle;look_up;rebuild_index" in path for path in stacks("t"))


def test_snapshots_that_overlap_hold_each_sample_once():
    with (service("compute") as process,
          attached(process.pid, "--engine", "sample", "--trigger", "rebuild_index", "--max-snapshots", 3) as recorder):
        while recorder.process.poll() is None:
            spike(process)
        recording = recorder.wait()
    assert snapshot_numbers(recording) == [1, 2, 3]
    counts = Counter((event["tid"], event["time_ns"]) for event in samples(recording, "timer"))
    assert len(counts) > 40 and max(counts.values()) == 1


def test_a_crash_ends_the_recording_with_its_stack():
    need_check("wake-ups")  # and so tracefs
    with service("crash") as process, attached(process.pid, "--engine", "sample") as recorder:
        process.stdin.write("\n")
        (crash,) = hits(recorder.wait())
    assert (crash["cause"], crash["signal"]) == ("crash", signal.SIGABRT)
    (stack,) = [event for event in rows(run("pt-symbolize", "--text", input=run("pt-decode", recorder.output).stdout).stdout)
                if event["kind"] == "sample" and details(event)["cause"] == "hit"]
    assert re.search("abort;look_up.*;handle;serve;main", " ".join(stack.values()))


def test_the_target_outlives_a_recorder_that_is_stopped_and_killed():
    with service("compute") as process, attached(process.pid, *SLOW_CALLS, "--keep-slowest", 1) as recorder:
        recorder.process.send_signal(signal.SIGSTOP)
        assert spike(process)[0] >= SPIKE
        recorder.process.kill()
        recorder.process.wait()
        assert spike(process)[0] >= SPIKE


def test_a_process_in_a_container_is_unwound_from_its_own_files(root):
    need("unshare")
    os.mkdir("box")
    inside = f"mount -t tmpfs none box && cp {program()} box/inner && exec box/inner compute"
    with service("-c", inside, prefix=["unshare", "--mount", "--pid", "--kill-child"], path="sh") as outer:
        pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        with attached(pid, "--engine", "sample") as recorder:
            spike(outer)
            recording = recorder.stop()
    assert not os.listdir("box")
    assert any(";main;serve;handle;look_up;rebuild_index" in path for path in stacks(recording))


def test_generated_code_has_its_name():
    need("node")
    source = "function hot(n){let s=0;for(let i=0;i<n;i++)s=(s*31+i)|0;return s};for(let i=0;i<300;i++)hot(3e5);console.log(process.pid)"
    pid = run("pt-record", "--engine", "sample", "-o", "t", "--", "node", "--perf-basic-prof", "-e", source).stdout
    Path(f"/tmp/perf-{int(pid)}.map").unlink()
    assert any(re.search(r"node::Start.*;[^;]*\bhot\b", path) for path in stacks("t"))


def names_by_runner(stream):
    """For each function of recompiler.c that calls generated code, the names that its samples give that code."""
    found = {"first": set(), "same_bytes": set(), "shifted": set()}
    for line in export(stream, "--format", "folded").decode().splitlines():
        if match := re.search(r";run_(\w+);(?:jit_(\w+)|\[jit\])", line):
            found[match[1]].add(match[2])
    return found


@pytest.mark.parametrize("writing", ["append", "anew"])
@pytest.mark.parametrize("mode", [[], ["--full-execution"]], ids=["snapshot", "full"])
def test_a_reused_address_has_the_name_of_its_time_or_none(mode, writing):
    program = build_program("names/recompiler.c", "-O1", "-fno-omit-frame-pointer")
    os.remove(run("pt-record", "--engine", "sample", *mode, "-o", "t", "--", program, writing).stdout.decode().strip())
    from_pipe = shell("cat t | pt-decode | pt-symbolize").stdout
    for stream in symbolized("t"), from_pipe:
        found = names_by_runner(stream)
        assert all(names <= {runner, None} for runner, names in found.items()), found
        # A snapshot may not reach back to the earlier ones.
        assert all(runner in found[runner] for runner in (found if mode else ["shifted"])), found


def test_a_reused_address_has_no_name_where_the_map_has_no_times():
    need("perf")
    program = build_program("names/recompiler.c", "-O1", "-fno-omit-frame-pointer")
    done = run("perf", "record", "--no-buildid-cache", "-e", "task-clock:u", "-g", "-o", "perf.data", program)
    stream = symbolized("perf.data")
    os.remove(done.stdout.decode().strip())
    assert names_by_runner(stream) == {"first": {None}, "same_bytes": {None}, "shifted": {None}}


def test_no_program_data_reaches_the_file():
    need("perf")
    pieces = [SECRET[at:at + 5].encode() for at in range(len(SECRET) - 5)]
    environment = os.environ | {"SECRET": SECRET}
    run("perf", "record", "--no-buildid-cache", "-e", "task-clock:u", "--call-graph", "dwarf,32768", "-o", "plain.data", program(),
        "compute", input=b"\n", env=environment)
    assert Path("plain.data").read_bytes().count(SECRET.encode()) > 1, "perf shows that a stack copy holds it"

    with service("compute", env=environment) as process, attached(process.pid, "--engine", "sample") as recorder:
        spike(process)
        recording = recorder.stop()
    run("pt-record", "unpack", recording, "unpacked")
    contents = [path.read_bytes() for path in [recording, *Path("unpacked").rglob("*")] if path.is_file()]
    contents += [item["bytes"] for item in items(recording, "memory")]
    assert len(samples(recording, "timer")) > 20 and Path("unpacked/perf.data").stat().st_size > 20_000
    # Shorter pieces would be found by chance, in the C library's own text.
    words = [SECRET[at:at + 8].encode() for at in range(len(SECRET) - 7)]
    assert not [word for word in words for content in contents if word in content]
    assert not [piece for piece in pieces if piece in Path("unpacked/perf.data").read_bytes()]


@pytest.mark.parametrize("command, culprit", [(["keys", "*"], "keysCommand"), (["del", "big"], "delGenericCommand")])
def test_a_slow_redis_command_is_explained(command, culprit):
    fill = "redis.call('set', i, 1)" if culprit == "keysCommand" else "redis.call('sadd', 'big', 'm' .. i)"
    with redis() as server:
        server.ask("eval", f"for i = 1, 600000 do {fill} end", 0)
        with attached(server.pid, "--engine", "sample", "--trigger", "processCommand", "--slower-than", "5ms",
                      "--keep-slowest", 20) as recorder:
            run(*server.load("-n", 20000), stdout=subprocess.DEVNULL)
            server.ask("slowlog", "reset")
            server.ask("config", "set", "slowlog-log-slower-than", 5000)
            server.ask(*command)
            own_time = int(server.ask("slowlog", "get", 1).split()[2]) * 1000
            recording = recorder.stop()
    hit = [hit for hit in hits(recording) if hit["dur_ns"] >= own_time][-1]
    stream = shell(f"pt-decode {recording} | pt-symbolize").stdout
    assert any(";main;aeMain;" in path and ";processCommand;call;" in path and culprit in path for path in stacks(recording))
    assert f";{culprit}" in export(stream, "--outliers", "--format", "tsv").decode()
    assert f";{culprit}" in rows(export(stream, "--explain", *only(hit), "--format", "tsv"))[0]["path"]


@pytest.mark.parametrize("options, message", [
    ("--sample-rate 0", "more than 0"),
    ("--sample-rate 50000", "between 1 and 20000"),
    ("--sample-stack 1M", "between 256 and 62K"),
    ("--engine software", "excludes another --engine"),
    ("--address-filter main", "the sample engine does not have it"),
])
def test_wrong_options_are_refused(options, message):
    assert message in run("pt-record", "-sampling", *options.split(), "-o", "t", "--", script(), status=2).stderr
    assert not os.listdir()
