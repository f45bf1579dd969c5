"""What the instrument engine costs SQLite and Redis, which are built from Debian's sources, and a loop of 3 us.
Runs that are compared take turns."""

import os
import shutil
import statistics
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import BUILD, build_program, export, rows, run, shell, symbolized
from hooked import Ticks, hook_flags, hooked
from live import attached, redis, started
from recordings import hits, info
from servers import number_in
from streams import chunks

ROUNDS = 7
COMPILERS = ("gcc", "clang")
Row = tuple[str, str, str]


def source_of(package: str, work: Path) -> Path:
    """From the archives that this machine's apt uses, with lists of its own."""
    folder = work / "sources"
    if not list(folder.glob(f"{package}-*/")):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        targets = run("apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main",
                      "Origin: Debian").stdout.decode().splitlines()
        (folder / "sources.list").write_text("\n".join(sorted(set(targets))) + "\n")
        options = [f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=/dev/null",
                   f"-oDir::State::Lists={folder}/lists", "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="]
        run("apt-get", *options, "update")
        run("apt-get", *options, "source", package, cwd=folder)
    return next(folder.glob(f"{package}-*/"))


def is_current(program: Path) -> bool:
    return program.exists() and program.stat().st_mtime > (BUILD / "lib/libpt-tools-module.a").stat().st_mtime


def build_sqlite(work: Path, name: str, compiler: str, *flags: str) -> Path:
    """SQLite's own benchmark, speedtest1."""
    source, program = source_of("sqlite3", work), work / f"speedtest-{name}"
    if not (source / "sqlite3.c").exists():
        shell("./configure && make sqlite3.c", cwd=source)
    if not is_current(program):
        run(compiler, "-O2", "-I.", "sqlite3.c", "test/speedtest1.c", "-lm", *flags, "-o", program, cwd=source)
    return program


def build_redis(work: Path, name: str, compiler: str, *flags: str) -> Path:
    """The folder that has its redis-server. Debian's patches, which need more libraries, are undone."""
    source, folder = source_of("redis", work), work / f"redis-{name}"
    if not is_current(folder / "src/redis-server"):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(source, folder, symlinks=True)
        shell("for patch in $(tac .pc/applied-patches); do"
              " patch -Rsp1 < debian/patches/$patch; done", cwd=folder)
        run("make", f"-j{os.cpu_count()}", "-C", folder / "src", "redis-server", "MALLOC=libc", f"CC={compiler}",
            f"REDIS_CFLAGS={' '.join(flag for flag in flags if not flag.startswith(('-l', '-L', '-Wl')))}",
            f"REDIS_LDFLAGS={' '.join(flag for flag in flags if flag.startswith(('-l', '-L', '-Wl', '-specs')))}")
    return folder / "src"


def slowdowns(*measures: Callable[[], float]) -> list[float]:
    """Of each against the first: the median over the rounds."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(each[i] / each[0] for each in rounds) - 1 for i in range(1, len(measures))]


def speedtest(program: Path, size: int, *recorder: str | Path) -> float:
    """Seconds, by its own clock."""
    return number_in(r"TOTAL\.+ +([\d.]+)s", *recorder, program, "--size", size, "--memdb")


def instrument(*options: str) -> list[str]:
    return ["pt-record", "run", "--engine", "instrument", *options, "-o", "hooks.ptrec", "--"]


def switched_off(recording: str | Path) -> int:
    return len(info(recording)["hooks off"])


def measure_sqlite(work: Path, compiler: str) -> Iterator[Row]:
    plain = build_sqlite(work, compiler, compiler)
    built = build_sqlite(work, f"{compiler}-hooks", compiler, *hook_flags(compiler))
    idle, recorded = slowdowns(lambda: speedtest(plain, 100), lambda: speedtest(built, 100),
                               lambda: speedtest(built, 100, *instrument()))
    yield f"SQLite built with {compiler}'s hooks, nobody recording", f"{idle:+.1%} time", "within 3%"
    yield ("the same, recorded at the default budget",
           f"{recorded:+.1%} time, with {switched_off('hooks.ptrec')} functions off", "within 10%")


def records_written(recording: str) -> int:
    """A piece's offset and size count from its ring's first record."""
    pieces = (struct.unpack_from("<16xQ40xI", chunk.payload) for chunk in chunks(Path(recording).read_bytes())
              if chunk.type == b"HOOK")
    return int(max(offset + size for offset, size in pieces) // 32)


def measure_events(work: Path) -> Iterator[Row]:
    """Both tools see the same calls. uftrace writes each to a file, so its run is kept short."""
    plain, built = work / "speedtest-gcc", work / "speedtest-gcc-hooks"
    profiled = build_sqlite(work, "uftrace", "gcc", "-pg")
    rdtsc = build_program("hooks/rdtsc.c", "-O2")
    rounds = []
    for _ in range(ROUNDS):
        alone, ours = speedtest(plain, 10), speedtest(built, 10, *instrument("--overhead", "none"))
        theirs = speedtest(profiled, 10, "uftrace", "record", "--no-libcall", "--no-sched")
        count = records_written("hooks.ptrec")
        rounds.append((1e9 * (ours - alone) / count, 1e9 * (theirs - alone) / count, float(run(rdtsc).stdout)))
        shell("rm -rf uftrace.data*")
    event, uftrace, bare = (statistics.median(column) for column in zip(*rounds))
    yield "each entry or exit in SQLite, with every call kept", f"{event:.1f} ns, {event / bare:.2f} times a bare rdtsc", "1.3 times"
    yield "the same against uftrace", f"{event / uftrace:.2f} of its {uftrace:.1f} ns", "a third"


def measure_redis(work: Path, compiler: str, cpus: list[int], pipelined: int) -> Iterator[Row]:
    """It has one CPU, and its client and the recorder another. Only with pipelining is it the slower of the two."""
    def seconds(folder: Path, *options: str) -> float:
        with redis("env", f"PATH={folder}:{os.environ['PATH']}", "taskset", "-c", cpus[0]) as server:
            def load() -> float:
                client = server.load("-n", 100_000 * pipelined, "-P", pipelined, "--csv")
                return 1 / number_in(r'"GET","([\d.]+)"', "taskset", "-c", cpus[1], *client)

            if not options:
                return min(load(), load())
            with attached(server.pid, "--engine", "instrument", *options) as recorder:
                result = min(load(), load())
                recorder.stop()
            return result

    plain = build_redis(work, compiler, compiler)
    built = build_redis(work, f"{compiler}-hooks", compiler, *hook_flags(compiler))
    idle, recorded = slowdowns(lambda: seconds(plain), lambda: seconds(built), lambda: seconds(
        built, "--trigger", "processCommand", "--slower-than", "5ms", "--keep-slowest", "1"))
    yield f"Redis built with {compiler}'s hooks, in pipelines of {pipelined}, nobody recording", f"{idle:+.1%} time for a GET", "within 3%"
    yield ("the same, with every command timed at the default budget",
           f"{recorded:+.1%} time, with {switched_off('live.ptrec')} functions off", "within 10%")


def measure_spikes() -> Iterator[Row]:
    alone = Ticks.read(run(build_program("hooks/ticks.c", "-O2"), 2).stdout.decode())
    with started(hooked("hooks/ticks.c", "-O2"), 60, 10_000, stdout=subprocess.PIPE) as loop:
        assert loop.stdout and loop.stdout.readline() == "ready\n"
        with attached(loop.pid, "--trigger", "on_tick", "--slower-than", "50us", "--max-snapshots", 200) as recorder:
            recording = recorder.wait()
        loop.terminate()
        ticks = Ticks.read(loop.stdout.read())
    caught = {hit["arg0"]: hit for hit in hits(recording)}
    spikes = {tick: spike for tick, spike in ticks.spikes.items() if min(caught) <= tick <= max(caught)}
    lengths = [(caught[tick]["dur_ns"], outer, inner) for tick, (_, outer, inner) in spikes.items() if tick in caught]
    errors = [max(ours - outer, inner - ours, 0) for ours, outer, inner in lengths]
    bracket = statistics.median(outer - inner for _, outer, inner in lengths)
    outliers = rows(export(symbolized(recording), "--outliers", "on_tick", "--format", "tsv"))
    blamed = sum(int(row["calls"]) for row in outliers if row["path"].endswith("refill"))
    yield (f"60 us spikes in a loop of {alone.mean_ns / 1000:.1f} us",
           f"{len(errors)} of {len(spikes)} caught, {blamed} blamed on their function; at worst {max(errors) / 1000:.2f} us"
           f" outside the program's two times, which are typically {bracket / 1000:.2f} us apart; the loop takes {ticks.mean_ns / alone.mean_ns - 1:+.1%}",
           "all; within 1 us; under 10%")


def measure(work: Path) -> Iterator[Row]:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2 or not all(map(shutil.which, ["apt-get", "dpkg-source", "tclsh", "uftrace", "redis-benchmark"])):
        yield "the instrument engine", "not measured: it needs two CPUs and `make deps`", ""
        return
    for compiler in COMPILERS:
        yield from measure_sqlite(work, compiler)
    yield from measure_events(work)
    for compiler in COMPILERS:
        for pipelined in (1, 16):
            yield from measure_redis(work, compiler, cpus, pipelined)
    yield from measure_spikes()
