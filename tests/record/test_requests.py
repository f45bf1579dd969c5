"""--trigger @request on a live server, against its clients' own clock."""

import os
import re
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from accuracy.verdict import parse_groups, parse_verdict, stage_of
from harness import await_condition, export, need, rows, run, symbolized
from live import attached, need_check, recorder_for, redis, started
from nginx import nginx
from perfetto import query
from recordings import answers, hits, info, losses

MS = 10**6
SLOW = ["--slower-than", "150ms"]
ADDRESSES = {"tcp": "127.0.0.1", "tcp6": "::1", "unix": "./socket"}


@pytest.fixture(autouse=True)
def bpf():
    need_check("BPF")


class Client:
    def __init__(self, connection):
        self.connection = connection

    def send(self, line):
        self.sent_at = time.monotonic_ns()
        self.connection.sendall(line.encode() + b"\n")
        return self

    def receive(self):
        """How long that took."""
        assert self.connection.recv(4096)
        return time.monotonic_ns() - self.sent_at

    def ask(self, line):
        return self.send(line).receive()

    def warm_up(self):
        for _ in range(40):
            self.ask("quick")
        return self


class Server:
    def __init__(self, stack, process, addresses):
        self.stack, self.pid, self.addresses = stack, process.pid, addresses
        self.ports = [int(word) for word in process.stdout.readline().split()]

    def connect(self, index=0):
        if "/" in self.addresses[index]:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(self.addresses[index])
        else:
            connection = socket.create_connection((self.addresses[index], self.ports[index]))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Client(self.stack.enter_context(connection))


@contextmanager
def serving(*addresses, program=None, **options):
    addresses = addresses or ("127.0.0.1",)
    if "::1" in addresses and not Path("/proc/net/if_inet6").exists():
        pytest.skip("the kernel has no IPv6")
    with ExitStack() as stack:
        process = stack.enter_context(started(program or answers(), "serve", *addresses, stdout=subprocess.PIPE, **options))
        yield Server(stack, process, addresses)


def explained(recording, *options):
    return parse_verdict(export(symbolized(recording), "--explain", *options).decode())


def durations(recording):
    return [hit["dur_ns"] for hit in hits(recording) if hit["cause"] == "slow-call"]


def lost(recording):
    return {loss["kind"]: loss.get("count") for loss in losses(recording)}


# ---- What is timed


@pytest.mark.parametrize("family", ADDRESSES)
@pytest.mark.parametrize("is_early", [True, False], ids=["connected-before", "connected-after"])
def test_a_request_is_timed_with_no_trigger(family, is_early):
    with serving(ADDRESSES[family]) as server:
        client = server.connect().warm_up() if is_early else None
        with attached(server.pid, *SLOW) as recorder:
            client = (client or server.connect()).warm_up()
            waited = client.ask("compute 200")
            recording = recorder.wait()
        own_port = family != "unix" and client.connection.getsockname()[1]
    duration, = durations(recording)
    assert 200 * MS <= duration <= waited and "(@request)" in recorder.messages
    assert info(recording)["event"][0].partition(" shown: ")[2] == {
        "tcp": f"port={server.ports[0]} peer=127.0.0.1:{own_port}", "tcp6": f"port={server.ports[0]} peer=[::1]:{own_port}",
        "unix": f"socket=./socket peer_pid={os.getpid()}"}[family]
    assert info(recording)["spans"][0].startswith("timed=41 untimed=0")
    verdict = explained(recording)
    assert "compute" in verdict.path and verdict.stages[0].kind == "own" and verdict.sure


@pytest.mark.parametrize("address", ["127.0.0.1", "./socket"])
def test_a_client_that_reads_a_long_reply_slowly_makes_no_request_slow(address):
    with serving(address) as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up()
        client.ask("download")
        time.sleep(0.6)
        while not client.connection.recv(1 << 20).endswith(b"\n"):
            pass
        waited = server.connect().ask("sleep 200")
        duration, = durations(recorder.wait())
    assert 200 * MS <= duration <= waited


def test_a_send_that_keeps_its_cpu_after_the_first_byte_is_no_part_of_the_request():
    with serving("./socket") as server, attached(server.pid, *SLOW) as recorder:
        cpus = os.sched_getaffinity(0)
        server.stack.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(server.pid, {max(cpus)})
        os.sched_setaffinity(0, {min(cpus)})
        waited = server.connect().warm_up().ask("gush 200")
        duration, = durations(recorder.wait())
    assert 200 * MS <= duration <= waited


@pytest.mark.parametrize("address", ["127.0.0.1", "./socket"])
def test_a_write_elsewhere_that_leaves_the_cpu_is_not_the_reply(address):
    os.mkfifo("log")
    with serving(address) as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up().send("log log")
        with open("log", "rb") as log:
            time.sleep(0.2)
            log.read()
        waited = client.receive()
        duration, = durations(recorder.wait())
    assert 200 * MS <= duration <= waited


def test_the_first_request_of_a_connection_is_timed_from_before_it_was_accepted():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        server.connect().warm_up().ask("tidy 400")
        waited = server.connect().ask("quick")
        duration, = durations(recorder.wait())
    assert waited - 100 * MS < duration <= waited


def test_a_port_narrows_it():
    with serving("127.0.0.1", "127.0.0.1") as server, attached(server.pid, *SLOW, "--port", server.ports[1]) as recorder:
        server.connect(0).ask("sleep 200")
        server.connect(1).ask("sleep 300")
        hit, = hits(recorder.wait())
    assert hit["arg0"] == server.ports[1] and hit["dur_ns"] >= 300 * MS


def test_a_port_that_gets_no_requests_is_mentioned():
    with serving() as server, attached(server.pid, *SLOW, "--port", 1) as recorder:
        server.connect().warm_up()
        assert any("no request to that --port" in line for line in recorder.process.stderr)


def test_another_process_is_not_timed():
    with serving() as server, serving() as other, attached(server.pid, *SLOW) as recorder:
        other.connect().warm_up().ask("sleep 200")
        server.connect().ask("quick")
        recording = recorder.stop()
    assert durations(recording) == [] and info(recording)["spans"][0].startswith("timed=1 ")


def test_no_payload_is_recorded():
    secret = "a-password-that-is-in-no-stack"
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        server.connect().warm_up().ask(f"sleep 200 {secret}")
        recording = recorder.wait()
    assert durations(recording) and secret.encode() not in symbolized(recording)


def test_run_goes_over_to_requests_once_the_program_listens():
    with ExitStack() as stack:
        process = stack.enter_context(started("pt-record", "run", *SLOW, "-o", "run.ptrec", "--", answers(), "serve",
                                              "127.0.0.1", stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        Server(stack, process, ["127.0.0.1"]).connect().warm_up().ask("sleep 200")
        assert any("[request] took" in line for line in process.stderr)
        process.terminate()
        process.wait()
    assert explained("run.ptrec").socket.startswith("port ")


def test_the_slowest_are_kept():
    with serving() as server, attached(server.pid, "--slower-than", "50ms", "--keep-slowest", 2) as recorder:
        client = server.connect().warm_up()
        for length in 100, 400, 60, 300:
            client.ask(f"sleep {length}")
            time.sleep(0.1)
        recording = recorder.stop()
    assert sorted(each // (100 * MS) for each in durations(recording)) == [3, 4]


@pytest.mark.parametrize("line, stage", [("sleep 5000", "own"), ("tidy 5000", "socket")])
def test_a_stuck_request_is_explained_while_it_waits(line, stage):
    with serving() as server, attached(server.pid, "--stuck-after", "300ms") as recorder:
        first, second = server.connect().warm_up(), server.connect().warm_up()
        first.send(line)
        if stage == "socket":
            first.receive()
            second.send("quick")
        verdict = explained(recorder.wait())
    assert "was stuck" in verdict.text and 300 * MS <= verdict.call_ns < 5000 * MS and verdict.stages[0].kind == stage
    assert re.search("tidy_up" if stage == "socket" else "usleep", " ".join(verdict.path))


# ---- Where requests and replies do not take turns


def test_a_clients_pause_between_parts_is_not_the_servers():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up()
        client.send("part")
        time.sleep(0.3)
        client.ask("quick")
        recording = recorder.stop()
    assert durations(recording) == [] and info(recording)["spans"][0].startswith("timed=41 ")


def test_overlapping_requests_are_counted_and_not_timed():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up()
        client.send("sleep 200")
        time.sleep(0.05)
        client.send("sleep 200").receive()
        time.sleep(0.3)
        recording = recorder.stop()
    assert durations(recording) == [] and lost(recording)["requests-irregular"] == 2
    assert "pipelining" in recorder.messages and not explained(recording).sure


def test_a_push_does_not_answer_the_next_message():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up()
        client.ask("subscribe 200")
        client.receive()
        client.send("later 200").receive()
        recording = recorder.stop()
    assert durations(recording) == [] and lost(recording)["requests-irregular"] == 1


@pytest.mark.parametrize("options", [SLOW, ["--stuck-after", "300ms"]], ids=["slow", "stuck"])
def test_a_long_poll_is_no_slow_request(options):
    with serving() as server, attached(server.pid, *options) as recorder:
        server.connect().warm_up().ask("later 1200")
        recording = recorder.stop()
    assert not any("dur_ns" in hit for hit in hits(recording))
    assert lost(recording)["requests-held"] == 1


def test_a_reply_that_is_held_briefly_is_not_called_a_requests_time():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        holder, other = server.connect().warm_up(), server.connect().warm_up()
        holder.send("later 400")
        for _ in range(20):
            other.ask("compute 2")
        holder.receive()
        verdict = explained(recorder.wait())
    assert verdict.stages[0].kind == verdict.phrase == "aside" and "compute" not in verdict.path
    assert not verdict.sure and "may be no single request" in verdict.text


def test_a_slow_request_that_gets_no_reply_is_counted():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        client, prompt = server.connect().warm_up(), server.connect().warm_up()
        client.send("part")
        prompt.send("part").connection.close()
        time.sleep(0.3)
        client.connection.close()
        server.connect().ask("quick")
        recording = recorder.stop()
    assert lost(recording)["requests-unanswered"] == 1 and "--stuck-after" in recorder.messages and not explained(recording).sure


def test_a_late_send_is_told_though_another_request_fired_the_trigger():
    with serving() as server, attached(server.pid, *SLOW, "--multi-snapshot") as recorder:
        client = server.connect().warm_up()
        client.ask("compute 200")
        client.ask("subscribe 30")
        client.receive()
        recording = recorder.stop()
    assert hits(recording)[0]["cause"] == "slow-call" and "--trigger FUNCTION" in recorder.messages
    assert b"after a reply had begun" in b" ".join(export(symbolized(recording), "--outliers").split())


def test_a_reply_that_others_overtook_leaves_a_doubt():
    with serving() as server, attached(server.pid, *SLOW) as recorder:
        client = server.connect().warm_up()
        client.ask("subscribe 30")
        client.receive()
        recording = recorder.stop()
    assert lost(recording)["late-sends"] == 1 and "HTTP/2" in recorder.messages and not explained(recording).sure


def test_a_replica_and_a_blocked_client_make_no_slow_request():
    with redis(options=["--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1]) as primary, \
            redis(options=["--replicaof", "127.0.0.1", primary.port]) as replica:
        await_condition(lambda: "master_link_status:up" in replica.ask("info", "replication"))
        with attached(primary.pid, *SLOW) as recorder:
            for _ in range(3):
                primary.ask("incr", "visits")
                primary.ask("blpop", "absent", 1)
            recording = recorder.stop()
    assert durations(recording) == [] and lost(recording)["requests-held"] >= 3


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=lambda each: each.name)
def test_tls_is_no_obstacle(version):
    need("openssl")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=test",
        "-keyout", "key.pem", "-out", "certificate.pem")
    context = ssl.create_default_context(cafile="certificate.pem")
    context.check_hostname, context.maximum_version = False, version
    with socket.create_server(("127.0.0.1", 0)) as backend, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        site = (f"listen 127.0.0.1:{port} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem; "
                f"ssl_protocols TLSv1.2 TLSv1.3; location / {{ proxy_pass http://127.0.0.1:{backend.getsockname()[1]}; }}")
        with nginx(Path.cwd(), site) as (pid, _), attached(pid, *SLOW) as recorder, \
                context.wrap_socket(socket.create_connection(("127.0.0.1", port))) as connection:
            client = Client(connection).send("GET / HTTP/1.0\n")
            with backend.accept()[0] as upstream:
                upstream.recv(4096)
                time.sleep(0.3)
                upstream.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            waited = client.receive()
            recording = recorder.wait()
        duration, = durations(recording)
        assert 300 * MS <= duration <= waited and explained(recording).waited_on == f"127.0.0.1:{backend.getsockname()[1]}"


# ---- Along its path


@pytest.fixture(scope="module")
def blocked_loop(tmp_path_factory):
    """One request takes 300 ms of its own. Another comes meanwhile."""
    need_check("BPF")
    output = tmp_path_factory.mktemp("loop") / "loop.ptrec"
    with serving() as server, attached(server.pid, "--slower-than", "100ms", output=output) as recorder:
        culprit, victim = server.connect().warm_up(), server.connect().warm_up()
        culprit.send("compute 300")
        time.sleep(0.02)
        victim.ask("quick")
        return symbolized(recorder.wait())


def test_the_loops_work_for_another_request_is_not_this_ones(blocked_loop):
    groups = {stage_of(group.path): group for group in parse_groups(export(blocked_loop, "--outliers", "--format", "tsv").decode())}
    assert {stage: (group.name, group.calls) for stage, group in groups.items()} == {"own": ("compute", 1), "socket": ("compute", 1)}
    verdict = parse_verdict(run(*groups["socket"].command.split(), "--explain", input=blocked_loop).stdout.decode())
    stage = verdict.stages[0]
    assert (stage.kind, stage.thread_name, stage.paths[0].path[-1]) == ("socket", "answers", "compute")
    assert stage.typical_ns < stage.ns / 10 and verdict.typical_ns < verdict.call_ns / 10
    assert sum(each.ns for each in verdict.stages) + verdict.elsewhere_ns == pytest.approx(verdict.call_ns, rel=0.01)


@pytest.mark.parametrize("options", [["--format", name] for name in ("tree", "tsv", "folded", "report")])
def test_every_view_takes_the_spans_name(blocked_loop, options):
    assert b"[in socket]" in export(blocked_loop, "--only", "[request]", *options)


def test_the_slowest_requests_can_be_picked(blocked_loop):
    picked = rows(export(blocked_loop, "--slowest", "2", "[request]", "--format", "tsv"))
    assert [int(row["dur_ns"]) > 100 * MS for row in picked if row["name"] == "[request]"] == [True, True]


def test_another_server_is_named_by_its_address():
    with serving() as server, serving() as backend, attached(server.pid, *SLOW) as recorder:
        client = server.connect()
        for _ in range(20):
            client.ask(f"forward {backend.ports[0]} sleep 2")
        client.ask(f"forward {backend.ports[0]} sleep 300")
        verdict = explained(recorder.wait())
    stage = verdict.stages[0]
    assert (stage.kind, stage.address, stage.inferred) == ("upstream", f"127.0.0.1:{backend.ports[0]}", False)
    assert stage.ns >= 300 * MS and 2 * MS <= stage.typical_ns < 100 * MS and "ask" in verdict.path


def test_a_backend_that_only_overlaps_a_request_is_not_surely_its_cause():
    with serving() as server, serving() as backend, attached(server.pid, *SLOW) as recorder:
        holder, checker = server.connect().warm_up(), server.connect().warm_up()
        holder.send("later 800")
        time.sleep(0.08)
        checker.ask(f"check {backend.ports[0]} sleep 600")
        holder.receive()
        verdict = explained(recorder.wait())
    assert verdict.phrase == "upstream" and not verdict.sure and "health check" in verdict.text


def test_a_server_that_another_thread_asks_is_named():
    with serving() as server, serving() as backend, attached(server.pid, *SLOW) as recorder:
        server.connect().warm_up().ask(f"delegate {backend.ports[0]} sleep 300")
        verdict = explained(recorder.wait())
    assert (verdict.phrase, verdict.waited_on, verdict.sure) == ("upstream", f"127.0.0.1:{backend.ports[0]}", True)


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_wait_on_a_file_names_it(user):
    with recorder_for(user) as account:
        program, fifo = account.folder / "answers", account.folder / "the=fifo"
        program.write_bytes(answers().read_bytes())
        program.chmod(0o755)
        os.mkfifo(fifo)
        fifo.chmod(0o666)
        with serving(program=program, **account.own) as server, \
                attached(server.pid, *SLOW, program=account.command, **account.identity) as recorder:
            client = server.connect()
            for _ in range(20):
                client.ask("quick")
                time.sleep(0.02)
            threading.Timer(0.4, fifo.write_text, ["x"]).start()
            client.ask(f"read {fifo}")
            stream = symbolized(recorder.wait())
    assert parse_verdict(export(stream, "--explain").decode()).waited_on == str(fifo)
    assert str(fifo) in [row["object"] for row in rows(export(stream, "--waits", "--format", "tsv"))]
    assert ("(@busy)" in recorder.messages) == ("cannot be timed without BPF" in recorder.messages) == (user == "ordinary")


def test_requests_are_refused_where_they_cannot_be_had():
    with recorder_for("ordinary") as account:
        done = run(*account.command, "run", "--trigger", "@request", *SLOW, "-o", "x.ptrec", "--", "true", status=125, **account.identity)
    assert "CAP_BPF" in done.stderr and "@busy" in done.stderr


def test_perfetto_has_each_slow_request_on_a_track_of_its_own_with_arrows_to_its_thread(blocked_loop):
    export(blocked_loop, "-o", "t.pftrace")
    spans, stages, arrows, errors = query("t.pftrace", "select track_id, dur from slice where name = '[request]' order by ts", """
        select child.name from slice child join slice parent on child.parent_id = parent.id
        where parent.name = '[request]' and child.dur > 100e6 order by parent.ts""", """
        select distinct origin.track_id, thread.name from flow join slice origin on slice_out = origin.id
        join slice goal on slice_in = goal.id join thread_track on goal.track_id = thread_track.id join thread using (utid)""",
        "select name from stats where severity = 'error' and value")
    assert len({track for track, _ in spans}) == len(spans) == 2 and all(duration > 100 * MS for _, duration in spans)
    assert stages[1] == ["[in socket]"] and errors == []
    assert sorted(arrows) == sorted([track, "answers"] for track, _ in spans)
