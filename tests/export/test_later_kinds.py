"""What a later version adds to an event stream is passed over."""

from export.streams import Stream
from harness import export, rows, run

LATER_KIND, PTWRITE = 200, 17


def stream(with_later_kind):
    made = Stream()
    thread = made.thread().start("main").call("work")
    for values in ((), (1, 2, 3)):
        if with_later_kind:
            thread.event(LATER_KIND, ("work", 1), detail=77, values=values)
        else:
            thread.work(10)
    thread.event(PTWRITE, values=(42,)).ret()
    return made.bytes()


def test_an_unknown_kind_is_passed_over_with_its_values():
    later, plain = stream(True), stream(False)
    assert export(later, "--format", "tsv") == export(plain, "--format", "tsv")
    events = rows(run("pt-symbolize", "--text", input=later).stdout)
    assert [event["kind"] for event in events] == ["resume", "call", "ptwrite", "return"]
    assert events[2]["detail"] == "value=0x2a"
