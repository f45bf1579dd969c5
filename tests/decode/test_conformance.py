"""libipt's conformance suite, which is not part of this project.

PT_CONFORMANCE names a folder with a folder for each case and CPU. Each holds the case's NAME.ptt
and the files that libipt's assembler, pttc, made from it. The instructions that ran must be those
that the case expects of ptxed.
"""

import os
import re
from pathlib import Path

import pytest
from decode.decoding import both_engines

FOLDER = os.environ.get("PT_CONFORMANCE")
EXPECTATIONS = sorted(Path(FOLDER).resolve().glob("*/*-ptxed*.exp")) if FOLDER else [None]

# ptxed drops a PSB whose mode contradicts the trace before it. Here each PSB segment decodes alone.
KNOWN_DIFFERENCES = {"ptxed-resync-psb-bad_status-psb"}


def decode_options(script, expectation):
    source = script.read_text()
    ptxed = " ".join(re.findall(r";\s*opt:ptxed\s+(.*)", source))
    origin = re.search(r"^\s*org\s+(\S+)", source, re.M)[1]
    options = ["--raw", script.with_suffix(".pt"), "--image", f"{script.with_suffix('.bin')}:{origin}"]
    if cpu := re.search(r"-cpu_([\d_]+)$", expectation.stem):
        options += ["--cpu", cpu[1].replace("_", "/")]
    if bounds := re.search(r"addr0_a (\S+) --filter:addr0_b (\S+)", ptxed):
        options += ["--address-filter", f"{bounds[1]}-{bounds[2]}"]
    if part := re.search(r"--raw (\S+):(\S+):(\S+)", ptxed):
        file = script.with_name(part[1])
        options += ["--image", f"{file}:{part[2]}-{file.stat().st_size:#x}:{part[3]}"]
    return options, "--quiet" in ptxed


@pytest.mark.parametrize("expectation", EXPECTATIONS, ids=lambda path: path and path.stem)
def test_the_instructions_are_those_that_ptxed_must_print(expectation):
    if not expectation:
        pytest.skip("PT_CONFORMANCE, the folder of libipt's assembled cases, is not set")
    script, = expectation.parent.glob("*.ptt")
    options, only_counts = decode_options(script, expectation)
    text = expectation.read_text()
    events, _ = both_engines(*options, "--insns", status=None)
    ours = [int(event["from"], 16) for event in events if event["kind"] == "insn"]
    if only_counts:
        assert len(ours) == int(re.search(r"insn: +(\d+)", text)[1])
    else:
        theirs = [int(address, 16) for address in re.findall(r"^(?:\? )?([0-9a-f]{16})\s*$", text, re.M)]
        assert (ours == theirs) != (script.stem in KNOWN_DIFFERENCES), (ours, theirs)


def test_the_folder_holds_cases():
    if not FOLDER:
        pytest.skip("PT_CONFORMANCE, the folder of libipt's assembled cases, is not set")
    assert EXPECTATIONS
