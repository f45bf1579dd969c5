"""What a store saves, in space and in the time that it takes to write a recording."""

import shutil
from pathlib import Path

from harness import record
from timing import Rows, race


def measure(work: Path) -> Rows:
    store, command = work / "store", ("sqlite3", ":memory:", "select 1")
    shutil.rmtree(store, ignore_errors=True)
    alone = record(*command, options=(), output=work / "alone.ptrec").stat().st_size
    ten = sum(record(*command, options=("--store", store), output=work / "stored.ptrec").stat().st_size for _ in range(10))
    ten += sum(entry.stat().st_size for entry in store.iterdir())
    # The program ends at once, so the run is nearly all the writing of its code.
    run = "rm -f clang.ptrec; pt-record run --engine sample --no-wakeups -o clang.ptrec {} -- clang --version"
    bare, embedded, warm = race(run.format("--embed none"), run.format(""), run.format(f"--store '{store}'"))
    return [
        ("Ten recordings of sqlite3 with their store, against one that is self-contained", f"{ten / alone:.2f} times", "1.5 times"),
        ("Writing clang's code: embedded, and to a store that has it",
         f"{(embedded - bare) * 1000:.0f} ms, {max(warm - bare, 0) * 1000:.0f} ms", "a fifth, with the store"),
    ]
