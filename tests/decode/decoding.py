"""Decodes with both engines, which must agree, and puts events in a form that is short to expect."""

from pathlib import Path

from harness import rows, run


def both_engines(*arguments, status=0):
    """The events, and what was said on standard error."""
    fast, reference = (run("pt-decode", "--text", "--engine", engine, *arguments, status=status)
                       for engine in ("fast", "libipt"))
    assert fast.stdout == reference.stdout
    assert fast.stderr == reference.stderr
    return rows(fast.stdout), fast.stderr


def raw(code, trace, *options):
    Path("trace.pt").write_bytes(trace)
    return both_engines("--raw", "trace.pt", "--elf", code.path, *options)


def details(event):
    return dict(word.partition("=")[::2] for word in event["detail"].split(","))


def outline(events, *codes, skip=("frequency",)):
    """For example "call main>leaf"; a gap shows its cause in place of its kind."""
    labels = {hex(address): label for code in codes for label, address in code.labels.items()}
    lines = []
    for event in events:
        ends = [labels.get(event[end], event[end]) for end in ("from", "to")]
        kind = details(event).get("cause", event["kind"])
        if kind not in skip:
            lines.append(kind if ends == ["-", "-"] else f"{kind} {ends[0]}>{ends[1]}")
    return lines


def assert_times_rise(events):
    last = {}
    for event in events:
        assert int(event["time_ns"]) >= last.get(event["tid"], 0), event
        last[event["tid"]] = int(event["time_ns"])
