"""Turns a seed into a service: its functions, its threads, its plant, and the answer that is true of it.

A function is a list of steps, which source.py spells in C or in Go. The same seed gives the same
plan on any machine.
"""

import random
from dataclasses import dataclass, field, replace
from typing import Any

from accuracy.jobs_truth import SHAPES
from accuracy.truth import Answer, Party
from accuracy.verdict import RUNNING

Step = tuple[Any, ...]  # a key of source.STEPS and its arguments; a list among them holds steps

CAUSES = ("compute", "lock", "timed-lock", "spin-lock", "chain", "pipe", "sleep", "disk", "page-faults", "fork",
          "child", "signal", "preemption", "stop", "nothing")
LANGUAGES = ("c", "go")
DRAWN_ENGINES = ("sample", "sample-user", "software")
# The others repeat the seeds of `sample`, so that a seed is the same service on every machine.
ENGINES = (*DRAWN_ENGINES, "pt", "instrument", "instrument-user")
COMPILERS = ("gcc", "clang")
# Go runs no code of the user's in a signal handler, and its forks copy no page tables.
NOT_IN_GO = ("signal", "fork")
# The modelled clock gives each thread a CPU and the kernel's work a fixed price, and stops with the program.
NOT_MODELLED = ("preemption", "page-faults", "fork", "stop")

# The seeds from here on have a queue or an event loop.
FIRST_JOBS_SEED = 10_001
JOBS_CAUSES = ("compute", "sleep", "lock", "disk", "compute", "pipe", "sleep", "page-faults", "nothing")
# The thread at the far end of a wait would have a slow busy span of its own.
BUSY_CAUSES = tuple(cause for cause in JOBS_CAUSES if cause not in ("lock", "pipe"))

# What a wait through each kind of link is called, in C and in Go.
LINK_PHRASES = {
    "lock": {"c": ["lock"], "go": ["lock"]},
    "timed-lock": {"c": ["lock"], "go": ["lock", "channel"]},
    "spin-lock": {"c": ["spin"], "go": ["yield", RUNNING]},
    "condition": {"c": ["condition"], "go": ["channel"]},
    "pipe": {"c": ["io"], "go": ["io"]},
    "polled-pipe": {"c": ["poll"], "go": ["io", "poll"]},
}
# Links 0 to 2 are the plant's.
WORKERS_LINK, NEIGHBOURS_LINK = 3, 4
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


@dataclass
class Role:
    name: str
    part: str  # of `enum part` in driver.h
    function: str
    gap_us: int = 0


@dataclass
class Jobs:
    """`struct jobs` of jobs.h, and the shape, which says how they are recorded."""

    shape: str
    transport: str
    origin: str
    connections: int
    pause_us: int
    workers: list[str]
    shares_queue: bool
    defers: bool
    connects_early: bool
    keys: tuple[int, int]
    handler: int = 0


@dataclass
class Plan:
    seed: int
    cause: str
    language: str
    engine: str
    spike_us: int
    spikes: int
    attach: bool
    frame_pointers: bool
    keep: list[str]  # pt-record's options for which slow calls it keeps
    repeats_as_user: bool  # an ordinary user records it too
    trigger: str = ""
    until: str | None = None
    schedule: str = ""
    first_helper: int = 0
    functions: dict[str, list[Step]] = field(default_factory=dict)
    roles: list[Role] = field(default_factory=list)
    answer: Answer = field(default_factory=Answer)
    jobs: Jobs | None = None
    compiler: str = ""  # that builds it with hooks

    @property
    def label(self) -> str:
        return "-".join(filter(None, (str(self.seed), self.shape, self.cause, self.compiler or self.language, self.engine)))

    @property
    def shape(self) -> str:
        return self.jobs.shape if self.jobs else ""

    @property
    def modelled(self) -> bool:
        return self.engine == "software"

    @property
    def as_user(self) -> bool:
        return self.engine.endswith("-user")

    @property
    def feels_load(self) -> bool:
        """A wait for the disk takes its real time on the modelled clock too."""
        return not self.modelled or self.cause == "disk"

    @property
    def threshold_us(self) -> int:
        return self.spike_us // 2

    def symbol(self, function: str) -> str:
        return f"main.{function}" if self.language == "go" and not function.startswith("@") else function


def plan_for(seed: int) -> Plan:
    dice = random.Random(seed)
    if seed >= FIRST_JOBS_SEED:
        return _plan_jobs(seed, dice)
    cause = CAUSES[seed % len(CAUSES)]
    language = dice.choice(("c",) if cause in NOT_IN_GO else LANGUAGES)
    engine = dice.choice([each for each in DRAWN_ENGINES if each != "software" or cause not in NOT_MODELLED])
    spikes = 0 if cause == "nothing" else dice.choice((1, 1, 2, 3))
    keep = dice.choice([["--multi-snapshot"], ["--keep-slowest", "20"]] + [[]] * (2 if spikes < 2 else 0))
    # Several long spikes would only make the run slow.
    plan = Plan(seed, cause, language, engine.removesuffix("-user"), repeats_as_user=engine == "sample-user",
                spike_us=dice.randint(10_000, 60_000 // max(spikes, 1)), spikes=spikes,
                attach=engine != "software" and dice.random() < 0.5, frame_pointers=dice.random() < 0.5, keep=keep)
    _Builder(plan, dice).build()
    return plan


def plans_for(seed: int) -> list[Plan]:
    """The seed's service, for each engine that records it."""
    plan = plan_for(seed)
    if plan.engine != "sample":
        return [plan]
    plans = [plan]
    if plan.language == "c":
        plans.append(replace(plan, engine="instrument", compiler=random.Random(f"compiler {seed}").choice(COMPILERS)))
    plans += [replace(each, engine=f"{each.engine}-user") for each in plans if plan.repeats_as_user]
    return [*plans, replace(plan, engine="pt")]


def _plan_jobs(seed: int, dice: random.Random) -> Plan:
    turn, index = divmod(seed - FIRST_JOBS_SEED, len(SHAPES))
    shape = SHAPES[index]
    causes = BUSY_CAUSES if shape == "loop-busy" else JOBS_CAUSES
    cause = causes[turn % len(causes)]
    # A Go program leaves the event loop to its runtime.
    language = "go" if shape.startswith("queue") and turn % 7 in (3, 4) else "c"
    # Only @busy works without BPF. The spike dwarfs the ordinary jobs that a victim also waits for.
    plan = Plan(seed, cause, language, "sample", repeats_as_user=shape == "loop-busy" and dice.random() < 0.5,
                spike_us=dice.randint(24_000, 60_000), spikes=0 if cause == "nothing" else dice.choice((1, 1, 2)),
                attach=dice.random() < 0.5, frame_pointers=dice.random() < 0.5,
                keep=dice.choice([["--multi-snapshot"], ["--keep-slowest", "20"], ["--keep-slowest", "20"], []]))
    _JobsBuilder(plan, dice).build_jobs(shape)
    return plan


class _Builder:
    def __init__(self, plan: Plan, dice: random.Random) -> None:
        self.plan, self.dice = plan, dice
        self.names: set[str] = set()
        self.utilities = [self.function([("work", dice.randint(2, 8))]) for _ in range(3)]

    def name(self) -> str:
        while True:
            name = "_".join("".join(self.dice.choices(SYLLABLES, k=self.dice.randint(2, 3))) for _ in range(2))
            if name not in self.names:
                self.names.add(name)
                return name

    def function(self, steps: list[Step]) -> str:
        name = self.name()
        self.plan.functions[name] = steps
        return name

    def role(self, part: str, function: str, gap_us: int = 0) -> int:
        self.plan.roles.append(Role(self.name(), part, function, gap_us))
        return len(self.plan.roles) - 1

    def tree(self, depth: int, work_us: int) -> str:
        """Innocent functions that take about `work_us` in all. Some calls skip some of them."""
        fan_out = self.dice.randint(1, 3) if depth > 0 and work_us > 20 else 0
        share = work_us // (fan_out + 1)
        steps: list[Step] = [("work", share)]
        for _ in range(fan_out):
            call = ("call", self.tree(depth - self.dice.randint(1, 2), share))
            steps.append(("sometimes", self.dice.randint(2, 4), [call]) if self.dice.random() < 0.25 else call)
        if self.dice.random() < 0.4:
            steps.append(("call", self.dice.choice(self.utilities)))
        self.dice.shuffle(steps)
        return self.function(steps)

    def descent(self, innermost: str, depth: int, work_us: int = 0) -> list[str]:
        """A path of `depth` callers down to a function. Each has innocent callees too."""
        path = [innermost]
        for _ in range(depth):
            steps: list[Step] = [("work", 2), ("call", path[0])]
            fan_out = self.dice.randint(1, 3) if work_us else 0
            steps += [("call", self.tree(self.dice.randint(0, 4), work_us // depth // fan_out)) for _ in range(fan_out)]
            self.dice.shuffle(steps)
            path.insert(0, self.function(steps))
        return path

    def party(self, path: list[str], phrases: list[str], role: int = 0, callees: tuple[str, ...] = ()) -> Party:
        return Party(role, self.plan.roles[role].name, phrases, [*map(self.plan.symbol, path)],
                     [*map(self.plan.symbol, callees)])

    def build(self) -> None:
        plan, dice = self.plan, self.dice
        typical_us = dice.randint(60, 400)
        self.role("VICTIM", "", gap_us=typical_us)
        site, phrases, callees = self.plant()
        path = self.descent(self.function(site), dice.randint(1, 7), typical_us)
        if dice.random() < 0.4:
            waiter = self.function([("work", 3), self.sleep(dice.randint(30, 200))])
            plan.functions[dice.choice(path[:-1])].append(("call", waiter))
        if dice.random() < 0.4:
            locker = self.function([("take lock", WORKERS_LINK), ("release lock", WORKERS_LINK)])
            plan.functions[dice.choice(path[:-1])].insert(0, ("call", locker))

        plan.trigger = entry = path[0]
        if dice.random() < 0.3:
            plan.trigger, plan.until = self.tree(1, dice.randint(1, 30)), self.tree(1, dice.randint(1, 30))
            entry = self.function([("call", plan.trigger), ("call", path[0]), ("call", plan.until)])
            path.insert(0, entry)
        plan.roles[0].function = entry
        plan.schedule = "." * dice.randint(20, 40) + "".join("!" + "." * dice.randint(4, 8) for _ in range(plan.spikes))
        self.add_company(entry, typical_us)

        # A signal handler's functions stand on top of those that it interrupted.
        path += [name for name in callees if name not in self.utilities]
        plan.answer.victim = self.party(path, phrases, callees=tuple(set(callees) & set(self.utilities)))
        if plan.cause == "child" and plan.language == "c":
            plan.answer.chain[0].path[:0] = path  # a forked child starts with its parent's stack
        plan.answer.span = plan.symbol(plan.trigger)
        plan.answer.functions = sorted(map(plan.symbol, plan.functions))

    def add_company(self, entry: str, typical_us: int) -> None:
        plan, dice = self.plan, self.dice
        # Under Valgrind a thread's clock cannot tell a wait for the disk from one for its turn to run.
        if plan.cause == "disk" and plan.modelled:
            return
        # A fork holds up every thread that touches a page, which would be a second cause.
        workers = 1 if plan.cause == "fork" else dice.choice((1, 2, 3, 4, 6, 8, 12, 16))
        for _ in range(workers - 1):
            self.role("WORKER", entry, gap_us=typical_us * workers * dice.randint(6, 12))
        self.add_neighbours()

    def add_neighbours(self) -> None:
        plan, dice = self.plan, self.dice
        for _ in range(dice.randint(0, 2 if plan.modelled else 3)):
            busy: list[Step] = [("call", self.tree(2, dice.randint(500, 3000)))]
            if dice.random() < 0.5:
                busy = [("take lock", NEIGHBOURS_LINK), *busy, ("release lock", NEIGHBOURS_LINK)]
            self.role("NEIGHBOUR", self.descent(self.function(busy), dice.randint(0, 2))[0], dice.randint(50, 1000))

    def sleep(self, us: int) -> Step:
        # Go's timers go by the program's own clock, which is not the modelled one.
        return ("nanosleep" if self.plan.modelled or self.dice.random() < 0.3 else "sleep", us)

    def plant(self) -> tuple[list[Step], list[str], list[str]]:
        """The steps of the function where the victim loses its time, the phrases for that, and its callees."""
        plan, dice, spike = self.plan, self.dice, self.plan.spike_us

        def planted(*steps: Step) -> list[Step]:
            return [("work", dice.randint(1, 10)), ("planted", [("timed", list(steps))])]

        match plan.cause:
            case "compute" if dice.random() < 0.3:
                utility = dice.choice(self.utilities)
                return planted(("repeat", spike // plan.functions[utility][0][1], [("call", utility)])), [RUNNING], [utility]
            case "compute" if dice.random() < 0.5:
                rare = self.descent(self.function([("work", spike)]), dice.randint(0, 2))
                return planted(("call", rare[0])), [RUNNING], rare
            case "compute":
                return planted(("work", spike)), [RUNNING], []
            case "lock" | "timed-lock" | "spin-lock":
                return self.waits([plan.cause])
            case "pipe":
                return self.waits([dice.choice(("pipe", "polled-pipe"))])
            case "chain":
                return self.waits(dice.choices(("lock", "lock", "condition", "pipe"), k=dice.randint(2, 3)))
            case "sleep":
                naps = dice.choice((1, 1, 4))
                plan.answer.ended_by = "timer"
                return planted(("repeat", naps, [self.sleep(spike // naps)])), ["sleep"], []
            case "disk":
                plan.answer.ended_by = "disk"
                # Of a write's real time, the modelled clock has only the waiting.
                return planted(("for", spike * (1 + plan.modelled), [("write block",)])), ["io"], []
            case "page-faults":
                return planted(("for", spike, [("touch pages",)])), ["page-faults"], []
            case "fork":
                return planted(("for", spike * 2 // 3, [("fork",)])), [RUNNING], []
            case "child":
                path = self.descent(self.function([("work", spike)]), dice.randint(0, 3))
                child = self.role("CHILD", path[0])
                plan.answer.chain = [self.party(path, [RUNNING], child)]
                return planted(("run child", child)), ["join"], []
            case "signal":
                path = self.descent(self.function([("timed", [("work", spike)])]), dice.randint(0, 2))
                self.role("HANDLER", path[0])
                sender = self.role("HELPER", self.function([("signal",)]))
                return [("planted", [("kick", sender), ("until done", [("work", 20)])])], ["signal"], path
            case "preemption":
                path = self.descent(self.function([("work", spike), ("done",)]), dice.randint(0, 2))
                rival = self.role("RIVAL", path[0])
                plan.answer.rival = self.party(path, [RUNNING], rival)
                return planted(("kick", rival), ("until done", [("work", 20)])), ["preempted"], []
            case "stop":
                return [("planted", [("ask for stop",), ("until resumed", [("work", 100)])])], ["stopped"], []
        return [("work", 5)], [], []

    def waits(self, kinds: list[str]) -> tuple[list[Step], list[str], list[str]]:
        """The victim waits through link 0 for a helper, which waits through link 1 for the next, and so on.

        The last helper starts first. Each takes its link and then starts the one that will wait for it.
        """
        plan, dice = self.plan, self.dice
        retry_us = dice.randint(1000, 5000)
        waiter = 0
        for link, kind in enumerate(kinds):
            if link + 1 < len(kinds):
                held: list[Step] = [(f"await {kinds[link + 1]}", link + 1, retry_us)]
                phrases = LINK_PHRASES[kinds[link + 1]][plan.language]
            elif dice.random() < 0.25:
                held, phrases = [self.sleep(plan.spike_us)], ["sleep"]
            else:
                held, phrases = [("work", plan.spike_us)], [RUNNING]
            inner = self.descent(self.function(held), dice.randint(0, 2))
            holder = self.function([(f"take {kind}", link), ("kick", waiter), ("call", inner[0]), (f"release {kind}", link),
                                    ("call", self.tree(1, dice.randint(10, 500)))])
            path = self.descent(holder, dice.randint(0, 2)) + inner
            waiter = plan.first_helper = self.role("HELPER", path[0])
            plan.answer.chain.append(self.party(path, phrases, waiter))

        wait: list[Step] = [("timed", [(f"await {kinds[0]}", 0, retry_us)])]
        plan.answer.shared = kinds[0] in ("lock", "timed-lock") and dice.random() < 0.5
        return wait if plan.answer.shared else [("planted", wait)], LINK_PHRASES[kinds[0]][plan.language], []


class _JobsBuilder(_Builder):
    def build_jobs(self, shape: str) -> None:
        plan, dice = self.plan, self.dice
        typical_us = dice.randint(60, 250)
        plan.jobs = jobs = self.choose_jobs(shape, typical_us)
        self.role("VICTIM", "")
        site, phrases, callees = self.plant()
        # If every job took the lock, those of other workers would have a cause of their own.
        if plan.answer.shared:
            site, plan.answer.shared = [("planted", site)], False
        path = self.descent(self.function(site), dice.randint(1, 5), typical_us)
        plan.roles[0].function = path[0]
        if jobs.origin != "IN_JOB":
            jobs.handler = self.role("CALLBACK", self.tree(3, typical_us))
        plan.schedule = self.schedule(jobs)

        if shape == "queue-key":
            plan.trigger, plan.until = self.tree(1, dice.randint(1, 30)), self.tree(1, dice.randint(1, 30))
        else:
            plan.trigger = "@" + shape.partition("-")[2]
        # A neighbour that waits for a CPU is busy, and rightly found slow.
        if shape != "loop-busy":
            self.add_neighbours()
        path += [name for name in callees if name not in self.utilities]
        plan.answer.victim = self.party(path, phrases, callees=tuple(set(callees) & set(self.utilities)))
        plan.answer.span = plan.symbol(plan.trigger)
        plan.answer.functions = sorted(map(plan.symbol, plan.functions))

    def choose_jobs(self, shape: str, typical_us: int) -> Jobs:
        dice = self.dice
        origin = dice.choice(("IN_JOB", "IN_JOB", "AFTER_REPLY", "CHORE"))
        workers = dice.randint(1, 3) if shape.startswith("queue") else 0
        # A shared queue backs up only when every worker is held, and only sleeps can do that without contending.
        shares_queue = workers > 1 and self.plan.cause in ("sleep", "nothing") and origin == "IN_JOB"
        may_defer = shape != "queue-key" and self.plan.language == "c"
        return Jobs(shape, "KEYED" if shape == "queue-key" else dice.choice(("TCP", "UNIX")), origin,
                    connections=max(workers, 2) * dice.randint(2, 3), pause_us=2 * typical_us + dice.randint(300, 1000),
                    workers=[self.name() for _ in range(workers)], shares_queue=shares_queue,
                    defers=may_defer and dice.random() < (0.35 if workers else 0.6),
                    connects_early=dice.random() < 0.5, keys=dice.choice(((0, 0), (1, 1), (0, 1), (1, 0))))

    def schedule(self, jobs: Jobs) -> str:
        """Enough jobs follow each incident for the clients to come round, and wait for its end."""
        dice = self.dice
        incident = "! " * len(jobs.workers) if jobs.shares_queue else "! "
        # Requests that come together are read together.
        if jobs.defers and not jobs.workers:
            incident = "..!. "
        warm_up = ". " * dice.randint(40, 80)
        tails = [". " * (2 * jobs.connections + dice.randint(4, 8)) for _ in range(self.plan.spikes)]
        # The first victim comes on the plant's heels, or when that is well under way.
        lull = " " * dice.choice((0, 5000 // jobs.pause_us))
        return warm_up + "".join(incident + lull + tail for tail in tails)
