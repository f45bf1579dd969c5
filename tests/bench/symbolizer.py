"""What pt-symbolize adds to the pipeline, and how the cost of DWARF grows with a program's size."""

import resource
import subprocess
from pathlib import Path

from harness import record, run

QUERY = ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 100000) "
         "select count(distinct i * 7919 % 1000) from n")
FUNCTIONS_PER_UNIT = 200


def cpu_seconds(script: str) -> float:
    """The least of five runs, for the whole of a shell pipeline."""
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once() -> float:
        before = used()
        run("bash", "-o", "pipefail", "-c", script, stdout=subprocess.DEVNULL)
        return used() - before

    return min(once() for _ in range(5))


def share_of_pipeline(work: Path, label: str, *options: str) -> tuple[str, str, str]:
    recording = record("sqlite3", ":memory:", QUERY, options=options, output=work / "names.ptrec")
    usage = work / "symbolize.times"
    whole = cpu_seconds(f"pt-decode '{recording}' | (TIMEFORMAT='%3U %3S'; "
                        f"{{ time pt-symbolize 2> /dev/null; }} 2>> '{usage}') | pt-export")
    ours = min(sum(map(float, line.split())) for line in usage.read_text().splitlines())
    usage.unlink()
    return (f"CPU time that pt-symbolize adds to pt-decode and pt-export, sqlite3, {label}",
            f"{ours / (whole - ours):.1%} ({ours * 1000:.0f} ms)", "under 10%")


def dwarf_cost(work: Path, idle_units: int) -> tuple[str, str, str]:
    """The same code runs, in a program padded with units that never do."""
    idle, main, program = work / "idle.c", work / "main.c", work / "padded"
    idle.write_text("static inline int mix(int x) { return x * x ^ x >> 3; }\n" + "".join(
        f"__attribute__((used)) static int f{n}(int x) {{ return mix(x) + mix(x + {n}); }}\n"
        for n in range(FUNCTIONS_PER_UNIT)))
    main.write_text("int main(void) { return 0; }\n")
    run("gcc", "-O2", "-g", "-c", idle, "-o", work / "idle.o")
    run("gcc", "-O2", "-g", "-static", main, *[work / "idle.o"] * idle_units, "-o", program)
    events = work / "padded.ptev"
    run("pt-decode", record(program, output=work / "padded.ptrec"), "-o", events)
    plain, with_dwarf = (cpu_seconds(f"pt-symbolize {options} '{events}'")
                         for options in ("", "--lines --inline"))
    return (f"CPU time that --lines --inline adds, same code in a {program.stat().st_size / 1e6:.0f} MB program",
            f"{max(with_dwarf - plain, 0) * 1000:.0f} ms, to {plain * 1000:.0f} ms", "follows the code that ran")


def measure(work: Path) -> list[tuple[str, str, str]]:
    return [
        share_of_pipeline(work, "4 MiB snapshot"),
        share_of_pipeline(work, "full trace", "--full-execution"),
        dwarf_cost(work, 10),
        dwarf_cost(work, 2000),
    ]
