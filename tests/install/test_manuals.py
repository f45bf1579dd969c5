"""The man pages, the table of peers' flags and bash completion, each against the real --help."""

import re
import shlex
from pathlib import Path

import pytest
from harness import ROOT, need, run

RECORD_COMMANDS = ["run", "attach", "info", "verify", "check", "pack", "unpack", "prune"]
TOOLS = ["pt-record", "pt-decode", "pt-symbolize", "pt-export"]


def options_of(tool):
    commands = [[], *([each] for each in RECORD_COMMANDS if tool == "pt-record")]
    text = "".join(run(tool, *command, "--help").stdout.decode() for command in commands)
    options = set(sum(re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)", text, re.M), ())) - {""}
    assert {"--help", "-o"} <= options
    return options


@pytest.mark.parametrize("tool", TOOLS)
def test_man_page_has_every_option(tool):
    need("mandoc")
    page = ROOT / tool / f"{tool}.1"
    run("mandoc", "-Tlint", "-Wwarning", page)
    text = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=500", page).stdout.decode())
    assert options_of(tool) - set(re.findall(r"(?<![\w-])--?\w[\w-]*", text)) == set()


def test_migration_tables_name_real_options():
    lines = (ROOT / "docs/migrating.md").read_text().splitlines()
    ours = [line.split(" | ", 1)[1] for line in lines if line.startswith("| `")]
    commands = [command.split() for cell in ours for command in re.findall(r"`(pt-[^`]+)`", cell)]
    known = {tool: options_of(tool) | {"--"} for tool in TOOLS}
    assert len(commands) > 30
    for tool, *words in commands:
        assert {word for word in words if word.startswith("-")} <= known[tool], (tool, words)


def test_every_link_in_the_manual_leads_somewhere():
    pages = {page: page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
    anchors = {page: {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)}
               for page, text in pages.items()}
    links = [(page, (page.parent / file).resolve() if file else page, anchor) for page, text in pages.items()
             for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text)]
    assert [(page.name, target.name, anchor) for page, target, anchor in links
            if not target.exists() or (anchor and anchor not in anchors[target])] == []
    assert set(ROOT.glob("docs/*.md")) <= {target for page, target, _ in links if page.name == "README.md"}


def complete(line):
    words = line.split(" ")
    script = (f"source {shlex.quote(str(ROOT / '.packaging/completion.bash'))};"
              f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1};"
              f"_pt_tools {shlex.join([words[0], words[-1], words[-2]])};"
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return set(run("bash", "-c", script).stdout.decode().splitlines())


@pytest.mark.parametrize("tool", TOOLS[1:])
def test_completion_offers_every_option(tool):
    assert complete(f"{tool} --") == {option for option in options_of(tool) if option[1] == "-"}


@pytest.mark.parametrize("line, wanted", [
    ("pt-record at", {"attach"}),
    ("pt-record attach --pi", {"--pid"}),
    ("pt-record --engine s", {"sample", "software"}),
    ("pt-record run -engine s", {"sample", "software"}),
    ("pt-record -- pt-symb", {"pt-symbolize"}),
    ("pt-export --format = fo", {"folded"}),
    ("pt-symbolize --debug-dir my", {"my folder"}),
    ("pt-symbolize -o my", {"my folder", "my file"}),
    ("pt-decode --text my", {"my folder", "my file"}),
])
def test_completion(line, wanted):
    Path("my folder").mkdir()
    Path("my file").touch()
    assert complete(line) == wanted
