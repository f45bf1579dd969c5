from types import SimpleNamespace

import pytest
from harness import record, run
from robustness.stages import worker


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """One small run, as each stage of the pipeline reads it."""
    recording = record(worker(), "6000", output=tmp_path_factory.mktemp("sample") / "trace.ptrec")
    data = recording.read_bytes()
    events = run("pt-decode", input=data).stdout
    named = run("pt-symbolize", input=events).stdout
    return SimpleNamespace(recording=data, events=events, named=named,
                           input_of={"pt-decode": data, "pt-symbolize": events, "pt-export": named})
