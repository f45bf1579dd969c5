"""From a `perf record --call-graph dwarf` file to folded stacks, against `perf script`."""

from pathlib import Path

from harness import run
from sampling.profiles import our_addresses, perf_addresses
from timing import Rows, race

ENDLESS_SQL = """create table t(a primary key, b); create index by_b on t(b);
with recursive n(i) as (select 1 union all select i + 1 from n)
insert or replace into t select i * 7919 % 200003, printf('%x', i * i) from n"""


def measure(work: Path) -> Rows:
    path = work / "dwarf.data"
    if not path.exists():
        # The limit ends sqlite3 after about 50,000 samples. It is set outside perf, whose unwinder
        # stops early in a process that has run another program before.
        run("prlimit", "--cpu=5", "perf", "record", "-q", "-m", "16M", "-e", "task-clock/period=95000/",
            "--call-graph", "dwarf", "-o", path, "--", "sqlite3", ":memory:", ENDLESS_SQL, status=None)
    peer, own = race(f"perf script --no-inline -i '{path}'",
                     f"pt-decode '{path}' | pt-symbolize | pt-export --format folded")
    ours, theirs = our_addresses(path), perf_addresses(path)
    agreed = sum(stack == theirs.get(time) for time, stack in ours.items())
    return [(f"{len(ours):,} DWARF samples to folded stacks, against `perf script --no-inline`: sqlite3",
             f"{peer / own:.1f} times ({own:.2f} s)", "5 times"),
            ("Those of its stacks that are the same as perf's", f"{agreed / len(ours):.2%}", "99%")]
