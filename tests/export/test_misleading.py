"""Outputs that could be taken for more, or for something else, than they are."""

import gzip
import re
from pathlib import Path

import pytest
from export.streams import Stream, calls
from export.test_views import HOSTILE, sample
from harness import export, rows, run
from perfetto import query

FORMULAS = ["=1+1", "+SUM(A1)", "-[Parser parse]", "@cmd", "-"]


def test_views_of_damaged_input_say_so_themselves():
    whole = sample().bytes()
    Path("whole.ptev").write_bytes(whole)
    for options in (["-f", "flamegraph"], ["-f", "tree"], ["--explain", "handle"], ["--outliers", "handle"],
                    ["--diff", "whole.ptev", "-f", "flamegraph"]):
        assert b"damaged" in run("pt-export", *options, input=whole[:-5], status=3).stdout
        assert b"damaged" not in export(whole, *options)
    run("pt-export", "-o", "cut.pftrace", input=whole[:-5], status=3)
    tracks, = query("cut.pftrace", "select track.name from slice join track on track_id = track.id")
    assert any("damaged" in (name or "") for name, in tracks)


@pytest.mark.parametrize("question", [["--explain", "handle"], ["--histogram", "handle"], ["--crash"]], ids=" ".join)
def test_a_question_does_not_write_text_under_the_name_of_a_picture(question):
    assert "no flamegraph format" in run("pt-export", *question, "-o", "a.svg", input=sample().bytes(), status=2).stderr
    assert not Path("a.svg").exists()


@pytest.mark.parametrize("name", ["a.ptev.gz", "events"])
def test_an_input_after_explain_is_no_function(name):
    Path(name).write_bytes(gzip.compress(sample(trigger="handle").bytes()))
    Path("parse").write_text("A program may share its name with a function.")
    assert run("pt-export", "--explain", name).stdout.startswith(b"handle:")
    assert run("pt-export", "--explain", "parse", name).stdout.startswith(b"parse:")


def named(names):
    stream = Stream(name="=recording")
    for number, name in enumerate(names):
        stream.thread(20 + number, name=name).start("main").leaf(name, 100)
    return stream.bytes()


def test_a_name_can_be_given_back_as_it_was_printed():
    stream = named(HOSTILE + FORMULAS + ["a\\tb", "a\tb"])
    for row in calls(stream, "--hide", "main"):
        assert [each["tid"] for each in calls(stream, "--only", row["name"])] == [row["tid"]]
        assert {each["tid"] for each in calls(stream, "--thread", row["name"])} == {row["tid"]}


def test_no_field_starts_a_formula():
    stream = named(FORMULAS)
    Path("other.ptev").write_bytes(stream)
    tables = [export(stream, *options) for options in (
        ["-f", "tsv"], ["-f", "report"], ["--diff", "other.ptev"], ["--explain", "=1+1", "-f", "tsv"])]
    for table in [*tables, run("pt-symbolize", "--text", input=stream).stdout]:
        fields = {field for row in rows(table) for field in row.values()}
        assert not [field for field in fields if re.match(r"[=+@]|-[^\d]", field)]
    assert "\\x2d" in {row["name"] for row in rows(tables[1])}
