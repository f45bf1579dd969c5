"""Records generated services, and scores what pt-export says of them. docs/accuracy.md has the method."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from accuracy import jobs_score
from accuracy.jobs_truth import SHAPES, JobsTruth, load_truth
from accuracy.plan import CAUSES, COMPILERS, ENGINES, FIRST_JOBS_SEED, LANGUAGES, Plan, plans_for
from accuracy.recorder import PATIENCE_S, Failed, record
from accuracy.score import RIGHT, Grade, Score, score_groups, score_verdict, unsure, wrong
from accuracy.source import compile_drivers, compile_service
from accuracy.verdict import Group, Unreadable, parse_groups, parse_verdict
from harness import BUILD

ATTEMPTS = 4
BATCH = 30
VIEWS = ("--explain", "--outliers")
SUBJECTS = (("cause", CAUSES), ("language", LANGUAGES), ("engine", ENGINES))
JOBS_SUBJECTS = (("shape", SHAPES), *SUBJECTS[:2])
HOOKS_SUBJECTS = (SUBJECTS[0], ("compiler", COMPILERS))
SEEDS = f"1-500,{FIRST_JOBS_SEED}-{FIRST_JOBS_SEED + 99}"


@dataclass
class Result:
    seed: int
    cause: str
    language: str
    engine: str
    scores: tuple[Score, Score]  # of VIEWS
    disturbance: str | None = None
    attempts: int = 1
    folder: Path | None = None  # where it is kept
    shape: str = ""  # of a queue or an event loop
    compiler: str = ""  # that built the service with hooks
    hooks_off: bool = False  # the recorder switched some function off
    plant_off: bool = False  # and a planted one was among them

    def word(self, view: int) -> str:
        """A disturbed run can be wrong, but never right."""
        grade = self.scores[view].grade
        if grade == Grade.ASIDE or (self.disturbance and grade != Grade.WRONG):
            return "disturbed"
        return grade.name.lower()

    @property
    def words(self) -> set[str]:
        return {self.word(view) for view in range(len(VIEWS))}

    def __str__(self) -> str:
        views = [f"{name} {self.word(view)}" + (f" ({score.reason})" if score.reason else "")
                 for view, (name, score) in enumerate(zip(VIEWS, self.scores))]
        notes = [str(note) for note in (self.disturbance, self.plant_off and "the plant's hooks were off", self.folder) if note]
        traits = filter(None, (self.shape, self.cause, self.compiler or self.language, self.engine))
        return f"seed {self.seed}, {', '.join(traits)}: " + "; ".join(views + notes)


def missing_engines() -> dict[str, str]:
    """Those that cannot be used here, each with the reason."""
    report = subprocess.run(["pt-record", "check"], capture_output=True, text=True).stdout
    findings = {line[:18].strip(): line[18:] for line in report.splitlines()}
    subjects = {"pt": "Intel PT", "sample": "sample engine", "sample-user": "sample engine", "software": "software engine",
                "instrument": "instrument", "instrument-user": "instrument"}
    missing = {engine: findings[subject].removeprefix("no: ").split(";")[0] for engine, subject in subjects.items()
               if not findings[subject].startswith("yes")}
    if os.getuid() != 0:
        missing["sample"] = "sampling the kernel needs root"
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        missing["sample-user"] = "kernel.perf_event_paranoid is not 2 or less"
    # Hooks alone show no waits.
    return {engine.replace("sample", "instrument"): reason for engine, reason in missing.items()} | missing


def _tool(folder: Path, output: str, *command: str) -> Path:
    with open(folder / output, "wb") as file:
        done = subprocess.run(command, cwd=folder, stdout=file, stderr=subprocess.PIPE, text=True, timeout=PATIENCE_S)
    if done.returncode != 0:
        raise Failed(f"{command[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return folder / output


def _switched_off(folder: Path) -> set[str]:
    """This is the recorder's own word, so it is counted, and has no part in a score."""
    info = subprocess.run(["pt-record", "info", "recording.ptrec"], cwd=folder, capture_output=True, text=True).stdout
    return set(re.findall(r"^hooks off:.* (\S+)$", info, re.MULTILINE))


def examine(folder: Path) -> Result:
    """Scores the recording in a folder against the truth beside it."""
    truth = load_truth((folder / "truth.json").read_text())

    def explain() -> Score:
        text = _tool(folder, "explain.txt", "pt-export", "stream.ptev", "--explain").read_text()
        if not isinstance(truth, JobsTruth):
            return score_verdict(parse_verdict(text), truth)
        # The slowest span is a culprit or a victim, and the groups lead to the other.
        others = [_tool(folder, f"explain-{number}.txt", *shlex.split(group.command), "stream.ptev", "--explain").read_text()
                  for number, group in enumerate(groups(), 1)]
        first, *rest = (jobs_score.score_verdict(parse_verdict(each), truth) for each in (text, *others))
        return max([first, *(score for score in rest if score.grade != Grade.ASIDE)])

    def groups() -> list[Group]:
        return parse_groups(_tool(folder, "outliers.tsv", "pt-export", "stream.ptev", "--outliers", "--format", "tsv").read_text())

    def outliers() -> Score:
        if not isinstance(truth, JobsTruth):
            return score_groups(groups(), truth)
        # A table with no rows has no place for a doubt.
        if not groups() and "Unsure:" in _tool(folder, "outliers.txt", "pt-export", "stream.ptev", "--outliers").read_text():
            return unsure("says that it is unsure")
        return jobs_score.score_groups(groups(), truth)

    def decode() -> Score:
        _tool(folder, "stream.ptev", "bash", "-o", "pipefail", "-c", "pt-decode recording.ptrec | pt-symbolize")
        return RIGHT

    def attempt(step: Callable[[], Score]) -> Score:
        try:
            return step()
        except (Failed, Unreadable, subprocess.TimeoutExpired) as error:
            return wrong(" ".join(str(error).split())[:160])

    decoded = attempt(decode)
    scores = (attempt(explain), attempt(outliers)) if decoded == RIGHT else (decoded, decoded)
    off = _switched_off(folder) if truth.compiler else set()
    planted = {party.path[-1] for party in (truth.answer.victim, *truth.answer.chain[-1:])}
    return Result(truth.seed, truth.cause, truth.language, truth.engine, scores, truth.disturbance(),
                  shape=truth.shape if isinstance(truth, JobsTruth) else "", compiler=truth.compiler,
                  hooks_off=bool(off), plant_off=bool(off & planted))


class _Trial:
    """One plan on its way from source to score."""

    def __init__(self, plan: Plan, workshop: Path) -> None:
        self.plan, self.workshop = plan, workshop
        self.folder = workshop / plan.label
        self.attempts = 0
        self.failure: Score | None = None

    def prepare(self) -> None:
        self.folder.mkdir()
        compile_service(self.plan, self.folder, self.workshop)
        if not self.plan.feels_load:
            self.record()

    def record(self) -> None:
        """Whether to try again depends on the truth alone, before anything has been explained."""
        # An ordinary user may not be able to reach the build.
        pt_record = self.workshop / "pt-record" if self.plan.as_user else BUILD / "bin/pt-record"
        try:
            for self.attempts in range(1, ATTEMPTS + 1):
                truth = record(self.plan, self.folder, pt_record)
                if not truth.disturbance():
                    break
            (self.folder / "truth.json").write_text(truth.to_json())
        except Failed as error:
            self.failure = wrong(str(error))

    def conclude(self, kept: Path, keep_all: bool) -> Result:
        plan = self.plan
        result = (Result(plan.seed, plan.cause, plan.language, plan.engine, (self.failure, self.failure), shape=plan.shape,
                         compiler=plan.compiler) if self.failure else examine(self.folder))
        result.attempts = self.attempts
        shutil.rmtree(kept / self.folder.name, ignore_errors=True)
        if keep_all or result.words != {"right"}:
            result.folder = kept / self.folder.name
            shutil.copytree(self.folder, result.folder, ignore=shutil.ignore_patterns("scratch", "socket", "*.o", "driver.go", "jobs.go"))
        shutil.rmtree(self.folder)
        return result


def _take_precedence() -> None:
    """What this thread starts is seldom preempted by the machine's other work, where root allows that."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -15)


def judge(plans: list[Plan], kept: Path, keep_all: bool = False) -> Iterator[Result]:
    """Compiles and analyses on every CPU, but does nothing else while it records in real time."""
    # /tmp is often in memory, and one cause needs a disk.
    with (tempfile.TemporaryDirectory(dir="/var/tmp") as name, ThreadPoolExecutor(os.cpu_count()) as everywhere,
          ThreadPoolExecutor(1, initializer=_take_precedence) as alone):
        workshop = Path(name)
        workshop.chmod(0o755)
        shutil.copy(BUILD / "bin/pt-record", workshop)
        compile_drivers(workshop, plans)
        for start in range(0, len(plans), BATCH):
            trials = [_Trial(plan, workshop) for plan in plans[start:start + BATCH]]
            list(everywhere.map(_Trial.prepare, trials))
            list(alone.map(_Trial.record, [trial for trial in trials if trial.plan.feels_load]))
            yield from everywhere.map(lambda trial: trial.conclude(kept, keep_all), trials)


def judge_again(folders: list[Path]) -> Iterator[Result]:
    recorded = [truth.parent for folder in folders for truth in sorted(folder.rglob("truth.json"))]
    with ThreadPoolExecutor(os.cpu_count()) as everywhere:
        yield from everywhere.map(lambda folder: replace(examine(folder), folder=folder), recorded)


def table(results: list[Result], subject: str, order: tuple[str, ...]) -> str:
    words = ("right", "unsure", "wrong")
    lines = [f"| {subject.capitalize()} | Runs | Disturbed | `--explain` right | unsure | wrong | `--outliers` right | unsure | wrong |",
             "|---|" + "--:|" * 8]
    rows = {name: [result for result in results if getattr(result, subject) == name] for name in order} | {"All": results}
    for name, row in rows.items():
        counts = [Counter(result.word(view) for result in row) for view in range(len(VIEWS))]
        cells = [name, len(row), sum("disturbed" in result.words for result in row),
                 *(count[word] for count in counts for word in words)]
        lines += ["| " + " | ".join(map(str, cells)) + " |"] if row else []
    return "\n".join(lines)


def print_tables(results: list[Result]) -> None:
    """An ordinary user's recording has no wake-ups and nothing of the kernel, so it stands apart. So do builds with hooks."""
    plain, hooked = ("sample", "software", "pt"), ("instrument",)
    for heading, engines, has_jobs, subjects in (
            ("Services without hooks", plain, False, SUBJECTS),
            ("The sample engine, as an ordinary user", ("sample-user",), False, SUBJECTS[:1]),
            ("Queues and event loops", plain, True, JOBS_SUBJECTS),
            ("Event loops, as an ordinary user", ("sample-user",), True, SUBJECTS[:1]),
            ("The instrument engine", hooked, False, HOOKS_SUBJECTS),
            ("The instrument engine, as an ordinary user", ("instrument-user",), False, HOOKS_SUBJECTS),
            ("The instrument engine's queues and event loops", hooked, True, (JOBS_SUBJECTS[0], *HOOKS_SUBJECTS)),
            ("The instrument engine's event loops, as an ordinary user", ("instrument-user",), True, SUBJECTS[:1])):
        part = [result for result in results if result.engine in engines and bool(result.shape) == has_jobs]
        if not part:
            continue
        shares = [f"{name} {sum(result.word(view) == 'right' for result in part) / len(part):.1%}" for view, name in enumerate(VIEWS)]
        print(f"\n{heading}. Right: {', '.join(shares)}.", *(table(part, *each) for each in subjects), sep="\n\n")
        if part[0].compiler:
            print(f"\nHooks were switched off in {sum(result.hooks_off for result in part)} runs, "
                  f"and a planted function's in {sum(result.plant_off for result in part)}.")


def seeds(text: str) -> list[int]:
    """1-50,77"""
    return [seed for part in text.split(",") for seed in range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=seeds, default=SEEDS)
    parser.add_argument("--cause", nargs="+", choices=CAUSES, default=CAUSES)
    parser.add_argument("--language", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--keep-all", action="store_true", help="keep the runs that were right too")
    parser.add_argument("--again", nargs="+", type=Path, metavar="FOLDER", help="score kept runs, and record nothing")
    options = parser.parse_args()

    if options.again:
        stream = judge_again(options.again)
    else:
        missing = missing_engines()
        for engine in sorted(set(missing) & set(options.engine)):
            print(f"Not recorded with {engine}: {missing[engine]}.")
        plans = [plan for seed in options.seeds for plan in plans_for(seed)]
        stream = judge([plan for plan in plans if plan.cause in options.cause and plan.language in options.language
                        and plan.engine in options.engine and plan.engine not in missing], BUILD / "accuracy", options.keep_all)

    start, results = time.monotonic(), []
    for result in stream:
        results.append(result)
        if result.words != {"right"}:
            print(result, file=sys.stderr)
    if not results:
        parser.error("nothing was picked")
    print_tables(results)
    print(f"\n{len(results)} runs took {time.monotonic() - start:.0f} s; "
          f"{sum(result.attempts > 1 for result in results)} were recorded more than once.")
    return any("wrong" in result.words for result in results)


if __name__ == "__main__":
    sys.exit(main())
