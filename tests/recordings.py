"""Builds the programs that pt-record's tests trace, and looks into recordings."""

import json
from collections import defaultdict

from harness import build_program, run, test_tool


def script():
    """tests/programs/record/script.c, which does what its arguments say."""
    return build_program("record/script.c", "-O2", "-g", "-pthread", "-D_GNU_SOURCE")


def answers():
    """tests/programs/record/answers.c, a server that is as slow as each request says."""
    return build_program("record/answers.c", "-O2", "-g", "-pthread", "-D_GNU_SOURCE")


def plugin(helper="first_helper"):
    return build_program("record/plugin.c", "-O2", "-shared", "-fPIC", f"-DENTRY_HELPER={helper}",
                         name=f"{helper}.so")


def info(recording):
    """The lines of `pt-record info`, as lists of values by key."""
    values = defaultdict(list)
    for line in run("pt-record", "info", recording).stdout.decode().splitlines():
        key, value = line.split(":", 1)
        values[key].append(value.strip())
    return values


def hits(recording):
    """Why each snapshot was taken: dicts of a cause and numbers."""
    found = []
    for line in info(recording)["event"]:
        cause, *words = line.partition(" shown: ")[0].split()
        pairs = (word.split("=") for word in words if "=" in word)
        found.append({"cause": cause} | {key: int(value, 0) for key, value in pairs})
    return found


def snapshot_numbers(recording):
    return [int(line.split()[0]) for line in info(recording)["snapshot"]]


def items(recording, *kinds):
    lines = run(test_tool("pt-record/items"), recording).stdout.splitlines()
    found = [item for item in map(json.loads, lines) if item["item"] in kinds]
    for item in found:
        item["bytes"] = bytes.fromhex(item.get("bytes", ""))
    return found


def files_with_code(recording):
    listed = items(recording, "image", "part")
    paths = {item["id"]: item["path"] for item in listed if item["item"] == "image"}
    return {paths[item["image"]] for item in listed if item["item"] == "part"}


def attachment(recording, kind):
    kind = ["perf map", "jitdump", "kallsyms"].index(kind) + 1
    return b"".join(piece["bytes"] for piece in items(recording, "attachment") if piece["kind"] == kind)


def details(event):
    """The `detail` column of a decoded event, as a dict."""
    return dict((word.split("=") + [True])[:2] for word in event["detail"].split(","))


def outcome(recording):
    """The `outcome` line of `pt-record info`, as a dict."""
    line, = info(recording)["outcome"]
    return {key: int(value) if value.isdigit() else value for key, value in (word.split("=") for word in line.split())}


def losses(recording):
    """Its `loss` lines, as dicts of a kind and numbers."""
    lines = (line.partition(" (")[0].split() for line in info(recording)["loss"])
    return [{"kind": kind} | {key: int(value) for key, value in (word.split("=") for word in words)}
            for kind, *words in lines]
