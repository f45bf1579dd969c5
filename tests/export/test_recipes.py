"""Runs the commands of docs/recipes.md, and holds their answers against each other."""

import os
import re
import shutil
from pathlib import Path

from export.streams import calls
from harness import ROOT, build_program, need, rows, shell

# Like ssh, it hands its words to a shell and joins the streams.
SSH_STAND_IN = '#!/bin/sh\nshift\nexec sh -c "$*"\n'


def test_recipes(monkeypatch):
    need("awk", "sqlite3", "jq", "parallel")
    shutil.copy(build_program("../demo/server.c", "-O2", "-g", "-pthread"), "server")
    Path("ssh").write_text(SSH_STAND_IN)
    Path("ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PARALLEL_HOME", str(Path.cwd()))
    scripts = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "recipes.md").read_text(), re.DOTALL)
    _, awk, sql, jq, python, ssh, archive = [shell(f"set -e\n{script}").stdout.decode() for script in scripts]

    durations = sorted(row["dur_ns"] for row in calls(Path("trace.ptev").read_bytes(), "--only", "handle_request")
                       if row["depth"] == 0)
    assert sum(int(line.split()[0]) for line in awk.splitlines()) == len(durations) > 10
    assert [int(line.split()[0]) for line in sql.splitlines()] == durations[:-4:-1]
    assert int(jq) == durations[-1]
    assert f"{len(durations)} handle_request" in python.splitlines()
    assert ssh.startswith("handle_request: the slowest of") and "Largest cause" in ssh
    assert [int(row["calls"]) > len(durations) for row in rows(archive.encode())
            if row["name"] == "handle_request"] == [True]
