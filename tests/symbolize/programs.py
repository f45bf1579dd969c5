"""Builds the programs under tests/programs/names/ in the current folder, and names their traces."""

import re
import shutil
from pathlib import Path

import streams
from harness import PROGRAMS, build_program, need, record, run

SOURCES = PROGRAMS / "names"


def orders(*flags, compiler="gcc", folder="."):
    """A copy that the test may strip, move or delete."""
    built = build_program("names/orders.c", "-O2", "-g", *flags, compiler=compiler)
    return Path(shutil.copy(built, folder)).resolve()


def compile_here(compiler, source, *flags):
    need(compiler)
    run(compiler, *flags, "-o", "program", SOURCES / source)
    return Path("program").resolve()


def events_of(*command, embed="code", level=()):
    recording = record(*command, options=("--full-execution", "--embed", embed))
    return run("pt-decode", *level, recording).stdout


def name(events, *options, **run_options):
    """The locations, and what pt-symbolize told the user."""
    done = run("pt-symbolize", *options, input=events, **run_options)
    return streams.locations(done.stdout), done.stderr


def names_in(locations, program):
    return {location.name for location in locations if location.path == str(program)}


def line_of(comment):
    source = SOURCES / "orders.c"
    lines = source.read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if f"/* line of {comment} */" in text)
    return str(source), number


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout.decode())[1]
