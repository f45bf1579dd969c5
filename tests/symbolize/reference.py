"""Compares pt-symbolize's names, lines and inlined calls with llvm-symbolizer's."""

import json
import os
import re

from harness import run

FUNCTION_STUB = 2


def position(file, line):
    return (os.path.normpath(file), line) if line else None


def ours(location):
    """(name, position) for each frame, innermost first."""
    names = [name for name, _ in location.inlined] + [location.name]
    positions = [location.line] + [site for _, site in location.inlined]
    return [(name, position(*place)) for name, place in zip(names, positions)]


def theirs(answer):
    frames = [(frame["FunctionName"], position(frame["FileName"], frame["Line"]))
              for frame in answer["Symbol"]]
    return frames[:-1] + [(re.sub(r"\.(cold|part\.\d).*", "", frames[-1][0]), frames[-1][1])]


def aliases(program):
    """Maps each symbol to its addresses."""
    addresses = {}
    for line in run("nm", "--defined-only", program).stdout.decode().splitlines():
        address, _, symbol = line.split(" ", 2)
        addresses.setdefault(symbol, set()).add(address)
    return addresses


def compare(locations, program):
    """Takes locations named with --no-demangle --lines --inline. Returns those in the program, and
    those on which the tools disagree. Any alias of a function counts as its name."""
    compared = [location for location in locations
                if location.path == str(program) and not location.function_flags & FUNCTION_STUB]
    questions = "".join(f"{location.address:#x}\n" for location in compared).encode()
    answers = run("llvm-symbolizer", "--no-demangle", "--output-style=JSON", f"--obj={program}",
                  input=questions).stdout.splitlines()
    addresses = aliases(program)
    differences = []
    for location, answer in zip(compared, answers, strict=True):
        got, wanted = ours(location), theirs(json.loads(answer))
        if addresses.get(got[-1][0], set()) & addresses.get(wanted[-1][0], set()):
            wanted[-1] = (got[-1][0], wanted[-1][1])
        if got != wanted:
            differences.append((hex(location.address), got, wanted))
    return compared, differences
