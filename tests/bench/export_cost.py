"""pt-export's CPU time for each event and its peak memory, on a real run of SQLite."""

from pathlib import Path

from harness import record, rows, run, shell

QUERY = """create table t(a, b); create index by_b on t(b);
    with recursive n(i) as (select 1 union all select i + 1 from n limit 40000)
    insert into t select i, printf('%x', i * 2654435761 % 1000003) from n;
    select count(*), max(b) from t group by a % 100 order by 2"""
VIEWS = ["perfetto", "report", "flamegraph", "tsv"]


def cost(*arguments: str | Path) -> tuple[float, int]:
    """CPU seconds and peak KiB, of the cheapest of three runs."""
    results = []
    for _ in range(3):
        done = run("/usr/bin/time", "-f", "%U %S %M", "pt-export", *arguments)
        user, system, peak = done.stderr.split()[-3:]
        results.append((float(user) + float(system), int(peak)))
    return min(results)


def measure(work: Path) -> list[tuple[str, str, str]]:
    recording = record("sqlite3", ":memory:", QUERY, output=work / "export.ptrec")
    stream, output = work / "export.ptev", work / "export.out"
    shell(f"pt-decode '{recording}' | pt-symbolize > '{stream}'")
    events = int(shell(f"pt-decode --text '{recording}' | wc -l").stdout) - 1
    calls = sum(int(row["calls"]) for row in rows(run("pt-export", "-f", "report", stream).stdout))
    figures = []
    for view in VIEWS:
        seconds, peak = cost("--format", view, stream, "-o", output)
        figures.append((f"pt-export --format {view}, {events / 1e6:.0f} million events",
                        f"{seconds * 1e9 / events:.0f} ns of CPU an event, {peak / 1024:.0f} MiB",
                        "25 ns, 256 MiB" if view == "perfetto" else "256 MiB"))
        if view == "perfetto":
            figures.append(("Perfetto trace", f"{output.stat().st_size / calls:.1f} bytes a call", "about 23"))
    output.unlink()
    return figures
