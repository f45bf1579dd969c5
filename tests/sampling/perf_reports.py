"""Compares our profile of a perf.data with that of `perf report`."""

import re
from collections import Counter

from harness import build_program, rows, run

OWN_FUNCTIONS = {"main", "serve", "heavy", "light", "in_thread", "in_child", "touch_pages", "nap", "cpu_time"}
OFF_CPU = "[off-cpu]"


def program():
    return build_program("samples/every_option.c", "-O0", "-pthread")


def folded(stream, *options):
    """Weights by stack, outermost first, and what pt-export said of them."""
    done = run("pt-export", "--format", "folded", *options, input=stream)
    lines = (line.rsplit(" ", 1) for line in done.stdout.decode().splitlines())
    return {tuple(path.split(";")): int(weight) for path, weight in lines}, done.stderr


def profile(file, *options):
    """The stream, and what pt-decode said of it."""
    decoded = run("pt-decode", *options, file)
    return run("pt-symbolize", input=decoded.stdout).stdout, decoded.stderr


def perf_report(file, event):
    """Of the first event whose name begins so: the sum of its periods, its number of samples, and by function the
    periods of its own samples and the percentage with those of its callees."""
    text = run("perf", "report", "-i", file, "--stdio", "--no-group", "--no-branch-stack", "--no-inline", "--children",
               "-g", "none", "-t", ";", "--sort", "sym", "--show-total-period", "-n").stdout.decode()
    table = next(part for part in text.split("# Samples: ")[1:] if re.match(rf".* of events? '{re.escape(event)}", part))
    titles = [title.strip("# ") for title in re.search(r"#.*;.*Symbol.*", table)[0].split(";")]
    samples, own, with_callees = 0, Counter(), Counter()
    for line in re.findall(r"^ *[\d.]+%.*", table, re.M):
        row = dict(zip(titles, (field.strip() for field in line.split(";"))))
        name = row["Symbol"].split(None, 1)[1]
        samples += int(row["Samples"])
        own[name] += int(row["Period"])
        with_callees[name] += float(row.get("Children", row.get("Overhead")).rstrip("%"))
    return sum(own.values()), samples, own, with_callees


def compare_with_perf(file, event, *options, ours=None, is_unwound=False):
    """The periods must be the same to the last unit. Returns our stacks, and all that our tools said."""
    total, samples, own, with_callees = perf_report(file, event)
    stream, said = profile(ours or file, *options)
    stacks, caveats = folded(stream)
    # Context switches measure time that no sample shows.
    running = {stack: weight for stack, weight in stacks.items() if stack[-1] not in (OFF_CPU, "[unsampled]")}
    events = rows(run("pt-symbolize", "--text", input=stream).stdout)
    count = sum(bool(re.search("cause=(timer|count)", each["detail"])) for each in events)
    assert count == samples > 0, (count, samples)
    assert sum(running.values()) == total, (total, running)
    # A PLT stub is no frame, so its samples are its caller's. perf has no name for some stubs.
    in_stubs = sum(weight for name, weight in own.items() if re.search("@plt$|^0x|^_init$", name))
    for name in OWN_FUNCTIONS:
        self_weight = sum(weight for stack, weight in running.items() if stack[-1] == name)
        assert own[name] <= self_weight <= own[name] + in_stubs, (name, own, running)
        share = 100 * sum(weight for stack, weight in running.items() if name in stack) / total
        # The two unwinders part at a few samples: in a prologue, or in a fault on the stack.
        assert abs(share - with_callees[name]) <= 0.02 + is_unwound * 300 / samples, (name, with_callees, running)
    return stacks, said + caveats


