"""--diff ranks the call path that changed, and --fail-above makes it a gate."""

import re
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest
from export.streams import MODELLED, Stream
from export.test_views import on_terminal
from harness import build_program, record, rows, run, symbolized


def test_planted_regression():
    program = build_program("spikes/regression.c", "-O2", "-Wl,-z,now")
    before, again, after = (symbolized(record(program, copies), ["--counts"]) for copies in (10, 10, 20))
    Path("before.ptev").write_bytes(before)
    gate = ["--diff", "before.ptev", "--only", "handle", "--fail-above"]
    assert "instructions: 0%, within" in run("pt-export", *gate, "0%", input=again).stderr

    done = run("pt-export", *gate, "5%", input=after, status=4)
    assert re.search(r"instructions: \+\d+\.\d%, above the limit of 5%; most in parse_header", done.stderr)
    first = rows(done.stdout)[0]
    assert (first["name"], first["path"]) == ("parse_header", "handle;parse_header")
    assert 90 < float(first["instructions_change_percent"]) < 100
    run("pt-export", "--diff", "before.ptev", "--only", "checksum", "--fail-above", "0", input=after)

    text = on_terminal(after, "--diff", "before.ptev")
    assert re.search(r"changed\n +\d+ +\d+ +\+9\d\.\d%  main > handle > parse_header\n", text)
    assert max(map(len, text.splitlines())) <= 80


def test_a_gate_on_a_full_ring_draws_a_warning():
    program = build_program("spikes/regression.c", "-O2", "-Wl,-z,now")
    Path("whole.ptev").write_bytes(symbolized(record(program, 10)))
    Path("end.ptev").write_bytes(symbolized(record(program, 100, options=["--snapshot-size", "16K"])))
    gate = ["pt-export", "--diff", "whole.ptev", "--fail-above", "5%"]
    assert "warning" not in run(*gate, "whole.ptev").stderr
    assert "the input is a snapshot of the end of its run" in run(*gate, "end.ptev").stderr


def requests(**costs):
    stream = Stream(flags=costs.pop("flags", 0))
    thread = stream.thread().start("main").call("handle")
    for name, ns in costs.items():
        thread.leaf(name, ns - 10)
    thread.ret()
    return stream.bytes()


@pytest.fixture
def base():
    Path("base.ptev").write_bytes(requests(parse=1000, reply=1000))
    return ["--diff", "base.ptev"]


@pytest.mark.parametrize("ns, limit, status", [(1050, "5%", 0), (1051, "5%", 4), (1051, "5.2", 0), (500, "0%", 0)])
def test_limit_on_time(base, ns, limit, status):
    done = run("pt-export", *base, "--only", "parse", "--fail-above", limit, input=requests(parse=ns), status=status)
    assert float(rows(done.stdout)[0]["total_change_percent"]) == pytest.approx(ns / 10 - 100)


def test_a_gate_with_nothing_to_compare_does_not_pass(base):
    assert "nothing to compare" in run("pt-export", *base, "--fail-above", "5%", input=Stream().bytes(), status=1).stderr
    for options in (["--fail-above", "5%"], [*base, "--fail-above", "nan"], [*base, "--fail-above", "5ms"]):
        run("pt-export", *options, input=requests(), status=2)


def test_growth_that_shrinkage_hides_is_listed(base):
    text = on_terminal(requests(parse=1500, reply=500), *base)
    assert "+50.0%  main > handle > parse" in text and "-50.0%  main > handle > reply" in text


def test_differential_flame_graph(base):
    run("pt-export", *base, "--fail-above", "5%", "-o", "d.svg", input=requests(parse=2000, reply=500, log=300), status=4)
    boxes = {box.find("{*}title").text.split()[0]: box for box in xml.parse("d.svg").findall(".//{*}g")}
    for name, change, is_red in [("parse", "+100.0%", True), ("reply", "-50.0%", False), ("log", "new", True)]:
        red, _, blue = map(int, re.findall(r"\d+", boxes[name].find("{*}rect").get("fill")))
        assert boxes[name].find("{*}title").text.endswith(f"; {change})") and (red > blue) == is_red


def test_streams_that_do_not_compare_draw_a_warning(base):
    assert not run("pt-export", *base, input=requests(parse=1000)).stderr
    assert "different ways" in run("pt-export", *base, input=requests(flags=MODELLED)).stderr
    nameless = Stream()
    nameless.thread().start("main").leaf("parse")
    Path("base.ptev").write_bytes(b"".join(chunk for chunk in nameless.chunks() if chunk[4:8] not in (b"NAME", b"PLCE")))
    assert "--diff has no names" in run("pt-export", *base, input=requests()).stderr
