"""Reads back what script.c and visitor.c have put into a trace."""

from collections import defaultdict

from harness import decode, rows, symbolized
from recordings import details, hits

BLOCK_SIZE = 40


def blocks_by_thread(recording):
    """The numbers of the decoded blocks. Each must be given to the thread that wrote it."""
    numbers = defaultdict(list)
    for event in decode(recording):
        if event["kind"] == "ptwrite":
            writer, number = divmod(int(details(event)["value"], 0), 1 << 32)
            assert int(event["tid"]) == writer
            numbers[writer].append(number)
    return numbers


def blocks(recording):
    return list(blocks_by_thread(recording).values())


def instructions(events):
    return [event["from_name"] for event in events if event["kind"] == "insn"]


def visited(recording):
    """The function of each instruction that visitor.c has put into the trace."""
    return instructions(rows(symbolized(recording, ["--insns", "--strict"], ["--text"])))


def counting(*counts):
    return sorted(list(range(count)) for count in counts)


def is_unbroken(numbers):
    return numbers == list(range(numbers[0], numbers[-1] + 1))


def summary(recording, *keys):
    return [tuple(hit.get(key) for key in ("cause", *keys)) for hit in hits(recording)]
