"""The instrument engine on other kernels than the host's."""

from harness import export, rows, symbolized
from recordings import hits, info


def test_a_program_with_hooks_gets_pt_where_there_is_pt(guest):
    assert info(guest.record("-- scenes spans plain").recording())["engine"] == ["pt"]


def test_the_target_times_its_trigger_and_a_wait_stands_inside_its_call(guest):
    outcome = guest.record("--engine instrument --embed code --trigger locks --slower-than 20ms --keep-slowest 100 -- scenes spans locks")
    recording = outcome.recording()
    assert 50 in [hit["arg0"] for hit in hits(recording)] and "breakpoints" not in outcome.messages
    calls = rows(export(symbolized(recording), "--format", "tsv"))
    assert any(call["name"] == "locks" and int(call["dur_ns"]) >= 30e6 and "sampled" not in call["flags"] for call in calls)
