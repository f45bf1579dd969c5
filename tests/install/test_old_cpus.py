"""The same binaries on emulated CPUs that lack the vector instructions which they would use here."""

import shutil

import pytest
from harness import build_program, need, record, run
from robustness.stages import is_sanitized


@pytest.mark.parametrize("cpu", ["qemu64", "Haswell"])
def test_each_stage_writes_the_same_bytes(cpu):
    need("qemu-x86_64")
    if is_sanitized():
        pytest.skip("a sanitizer's shadow memory does not fit in the emulator")
    data = record(build_program("decode/threads.cpp", "-O2", "-pthread"), "1").read_bytes()
    for tool, *options in (["pt-decode"], ["pt-symbolize"], ["pt-export", "--format", "perfetto"]):
        emulated = run("qemu-x86_64", "-cpu", cpu, shutil.which(tool), *options, input=data).stdout
        data = run(tool, *options, input=data).stdout
        assert len(data) > 1_000_000 and emulated == data, tool
