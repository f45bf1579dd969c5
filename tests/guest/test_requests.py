"""@request and @busy on Debian's kernels. 6.1 has no tracepoints in its sockets, so functions stand in for them."""

import pytest
from accuracy.verdict import parse_verdict
from harness import export, run
from recordings import hits, info

MS = 10**6
SERVER = """
    ip link set lo up
    answers serve 127.0.0.1 ./socket > ports & target=$!
    until [ -s ports ]; do doze; done; read -r port _ < ports"""
QUICK = "quick quick quick quick"


def explained(recording):
    return parse_verdict(export(run("pt-decode", recording).stdout, "--explain").decode())


@pytest.mark.parametrize("engine, address", [("sample", "127.0.0.1"), ("sample", "./socket"), ("pt", "127.0.0.1")])
def test_a_request_is_timed_as_its_client_sees_it(guest, engine, address):
    outcome = guest.run(f"""{SERVER}
        attach --engine {engine} --slower-than 800ms --sample-rate 20
        answers ask {address} $port {QUICK} 'sleep 1000' > waited; await_recorder; kill $target; rm socket""")
    hit, = hits(outcome.recording())
    assert "(@request)" in outcome.messages and info(outcome.recording())["spans"][0].startswith("timed=5 untimed=0")
    assert 1000 * MS <= hit["dur_ns"] <= int(outcome.text("waited").split()[-1])


def test_time_in_the_socket_and_at_another_server(guest):
    outcome = guest.run(f"""{SERVER}
        answers serve 127.0.0.1 > backend & other=$!
        until [ -s backend ]; do doze; done
        attach --engine sample --slower-than 800ms --sample-rate 20 --max-snapshots 2
        answers ask 127.0.0.1 $port {QUICK} "forward $(cat backend) sleep 1000" > /dev/null; sleep 1
        answers ask 127.0.0.1 $port 'tidy 2000' quick > /dev/null; await_recorder; kill $target $other; rm socket""")
    stream = run("pt-decode", outcome.recording()).stdout
    first, second = (parse_verdict(export(stream, "--explain", "--snapshot", number).decode()).stages[0] for number in (1, 2))
    assert (first.kind, first.address, second.kind) == ("upstream", f"127.0.0.1:{int(outcome.text('backend'))}", "socket")


def test_a_busy_stretch_is_timed(guest):
    outcome = guest.run(f"""{SERVER}
        attach --engine sample --trigger @busy --slower-than 800ms --sample-rate 20
        answers ask 127.0.0.1 $port {QUICK} 'tidy 1000' > /dev/null; await_recorder; kill $target; rm socket""")
    hit, = hits(outcome.recording())
    assert hit["dur_ns"] >= 1000 * MS and explained(outcome.recording()).text.startswith("[busy]")
    assert "BPF is not used" not in outcome.messages
