"""The project's own checks fail when they should."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT, run


def layers(**includes):
    """Checks a tree in which each header, named with _ for /, includes the one given."""
    for name, included in includes.items():
        header = Path(name.replace("_", "/") + ".h")
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f'#include "{included}.h"\n')
    return run(sys.executable, ROOT / "tests/lint/layers.py", "common", "one", "two", status=None)


def test_layers_without_a_circle_pass():
    assert layers(one_a_x="one/b/x", one_b_x="common/c/x", common_c_x="common/c/x").returncode == 0


@pytest.mark.parametrize("includes, message", [
    ({"one_a_x": "one/b/x", "one_b_x": "one/c/x", "one_c_x": "one/a/x"}, "one/c/x.h includes one/a/"),
    ({"one_x": "one/a/x", "one_a_x": "one/x"}, "in a circle"),
    ({"one_x": "two/x", "two_x": "two/x"}, "belongs to another tool"),
    ({"common_x": "two/x", "two_x": "two/x"}, "belongs to another tool"),
])
def test_a_circle_or_a_reach_into_another_tool_fails(includes, message):
    done = layers(**includes)
    assert done.returncode == 1 and message in done.stderr


def modules(**files):
    """Checks a folder with these files, named with _ for the dot."""
    Path("one").mkdir()
    for name, text in files.items():
        Path("one", name.replace("_", ".")).write_text(text)
    return run(sys.executable, ROOT / "tests/lint/layers.py", "one", status=None)


def source(header, name, statement=""):
    return f'#include "one/{header}.h"\n\nint {name}(void)\n{{\n\t{statement};\n}}\n'


SHARED_HEADER = "int first(void);\nint second(void);\n"


@pytest.mark.parametrize("files, message", [
    ({"a_h": "", "a_c": source("b", "first"), "b_h": '#include "one/a.h"'}, "one/b.h includes one/a.h"),
    ({"all_h": SHARED_HEADER, "a_c": source("all", "first", "second()"), "b_c": source("all", "second", "run(first)")},
     "one/b.c uses first of one/a.c"),
    ({"all_h": "extern int count;\nint second(void);", "a_c": source("all", "first", "second()") + "int count = 1;",
      "b_c": source("all", "second", "count++")}, "one/b.c uses count of one/a.c"),
], ids=["by includes", "behind one header", "through a variable"])
def test_a_circle_of_modules_fails(files, message):
    done = modules(**files)
    assert done.returncode == 1 and "2 modules" in done.stderr and message in done.stderr


@pytest.mark.parametrize("statement", ["/* first() */", 'say("first()")', "pair->first = pair.first"])
def test_a_name_that_is_no_use_makes_no_circle(statement):
    assert modules(all_h=SHARED_HEADER, a_c=source("all", "first", "second()"),
                   b_c=source("all", "second", statement)).returncode == 0


def test_only_listed_skips_pass_and_a_test_counts_once():
    shutil.copy(ROOT / "tests/conftest.py", ".")
    Path("skips").write_text("# a comment\n\nno such CPU\n")
    Path("test_some.py").write_text("import os, pytest\n"
                                    "def test_passes(): pass\n"
                                    "def test_listed(): pytest.skip('no such CPU')\n"
                                    "def test_download(): os.getenv('ONLINE') or pytest.skip('cannot fetch')\n")

    def count(**variables):
        run(sys.executable, "-m", "pytest", "--basetemp=scratch", "test_some.py", status=None,
            env={**os.environ, "PT_EXPECTED_SKIPS": str(Path.cwd() / "skips"), "PT_TEST_LOG": "log", **variables})
        done = run("awk", "-f", ROOT / ".ci/count.awk", "log", status=None)
        return done.returncode, done.stdout.decode().splitlines()

    assert count(ONLINE="1") == (0, ["1 skipped", "2 passed, 0 failed"])
    assert count() == (1, ["FAILED test_some.py::test_download", "1 skipped", "1 passed, 1 failed"])


def test_contributing_maps_every_folder():
    mapped = set(re.findall(r"^\| (`.*`) \|", (ROOT / "CONTRIBUTING.md").read_text(), re.M))
    mapped = {name for cell in mapped for name in re.findall(r"`([^`]+)/`", cell.partition(" | ")[0])}
    sources = {str(path.parent.relative_to(ROOT)) for top in ("common", *ROOT.glob("pt-*/"))
               for path in (ROOT / top).glob("*/**/*.[ch]")}
    tests = {f"tests/{path.name}" for path in (ROOT / "tests").glob("[a-z]*/") if path.is_dir()}
    assert mapped == sources | tests
