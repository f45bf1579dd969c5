"""Spells a plan in C or in Go, and compiles it with its driver."""

import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

from accuracy.plan import Jobs, Plan, Step
from harness import BUILD

HERE = Path(__file__).resolve().parent
C_FLAGS = ["-O1", "-w", "-pipe", "-D_GNU_SOURCE", "-pthread", f"-I{HERE.parent.parent}"]

# Each step in C and in Go. $0, $1 stand for its arguments, and @ for the link that $0 names.
STEPS = {
    "work": ("WORK($0)", "for n := $0*roundsPerMs/1000 + 1; n > 0; n-- { " + "x = x*x + 1; " * 16 + "}"),
    "call": ("x += $0(x, c);", "x += $0(x, c)"),
    "sometimes": ("if (c->id % $0 == 0) { $1 }", "if c.id%$0 == 0 { $1 }"),
    "repeat": ("for (int i = 0; i < $0; i++) { $1 }", "for i := 0; i < $0; i++ { $1 }"),
    "for": ("for (uint64_t end = now() + $0000; now() < end;) { $1 }", "for end := now() + $0000; now() < end; { $1 }"),
    "planted": ("if (c->planted) { $0 }", "if c.planted { $0 }"),
    "timed": ("c->plant_ns -= now(); $0 c->plant_ns += now();", "c.plantNs -= now(); $0; c.plantNs += now()"),
    "sleep": ("usleep($0);", "time.Sleep($0 * time.Microsecond)"),
    "nanosleep": ("NAP($0);", "for t := syscall.NsecToTimespec($0000); syscall.Nanosleep(&t, &t) != nil; {}"),
    "write block": ("pwrite(scratch, block, BLOCK, 0);", "syscall.Pwrite(scratch, block, 0)"),
    "touch pages": ("for (int i = 0; i < 64 && fresh < fresh_end; i++, fresh += PAGE) *fresh = 1;",
                    "for i := 0; i < 64 && len(fresh) > 0; i++ { fresh[0] = 1; fresh = fresh[page:] }"),
    "fork": ("if (fork() == 0) _exit(0);", None),
    "run child": ("{ pid_t pid = fork(); if (pid == 0) be_child($0); waitpid(pid, NULL, 0); }",
                  "syscall.Wait4(startChild($0), nil, 0, nil)"),
    "signal": ("pthread_kill(victim, SIGUSR1);", None),
    "kick": ("sem_post(&kicks[$0]);", "kicks[$0] <- true"),
    "done": ("done = true;", "atomic.StoreInt32(&done, 1)"),
    "until done": ("while (!done) { $0 }", "for atomic.LoadInt32(&done) == 0 { $0 }"),
    "ask for stop": ('write(1, "stop\\n", 5);', 'syscall.Write(1, []byte("stop\\n"))'),
    "until resumed": ("do { $0 } while (!resumed());", "for again := true; again; again = !resumed() { $0 }"),

    "take lock": ("pthread_mutex_lock(&@.mutex);", "@.mutex.Lock()"),
    "release lock": ("pthread_mutex_unlock(&@.mutex);", "@.mutex.Unlock()"),
    "await lock": ("pthread_mutex_lock(&@.mutex); pthread_mutex_unlock(&@.mutex);", "@.mutex.Lock(); @.mutex.Unlock()"),
    "take timed-lock": ("pthread_mutex_lock(&@.mutex);", "@.slot <- true"),
    "release timed-lock": ("pthread_mutex_unlock(&@.mutex);", "<-@.slot"),
    "await timed-lock": ("for (struct timespec t; t = deadline($1), pthread_mutex_timedlock(&@.mutex, &t);) {} "
                         "pthread_mutex_unlock(&@.mutex);",
                         "for got := false; !got; { select { case @.slot <- true: got = true; "
                         "case <-time.After($1 * time.Microsecond): } }; <-@.slot"),
    "take spin-lock": ("pthread_spin_lock(&@.spin);", "for !atomic.CompareAndSwapInt32(&@.spin, 0, 1) {}"),
    "release spin-lock": ("pthread_spin_unlock(&@.spin);", "atomic.StoreInt32(&@.spin, 0)"),
    "await spin-lock": ("pthread_spin_lock(&@.spin); pthread_spin_unlock(&@.spin);",
                        "for !atomic.CompareAndSwapInt32(&@.spin, 0, 1) { runtime.Gosched() }; atomic.StoreInt32(&@.spin, 0)"),
    "take condition": ("", ""),
    "release condition": ("pthread_mutex_lock(&@.mutex); @.open = true; pthread_mutex_unlock(&@.mutex); "
                          "pthread_cond_signal(&@.changed);", "@.news <- true"),
    "await condition": ("pthread_mutex_lock(&@.mutex); while (!@.open) pthread_cond_wait(&@.changed, &@.mutex); "
                        "@.open = false; pthread_mutex_unlock(&@.mutex);", "<-@.news"),
    "take pipe": ("", ""),
    "release pipe": ('write(@.pipe[1], "", 1);', "syscall.Write(@.pipe[1], @.buffer[:])"),
    "await pipe": ("read(@.pipe[0], &(char){ 0 }, 1);", "syscall.Read(@.pipe[0], @.buffer[:])"),
    "take polled-pipe": ("", ""),
    "release polled-pipe": ('write(@.pipe[1], "", 1);', "@.to.Write(@.buffer[:])"),
    "await polled-pipe": ("poll(&(struct pollfd){ @.pipe[0], POLLIN }, 1, -1); read(@.pipe[0], &(char){ 0 }, 1);",
                          "@.from.Read(@.buffer[:])"),
}


def spell(steps: list[Step], language: str) -> str:
    lines = []
    for name, *arguments in steps:
        line = STEPS[name][language == "go"]
        assert line is not None, f"{language} has no {name}"
        line = line.replace("@", "links[$0]")
        for place, argument in enumerate(arguments):
            line = line.replace(f"${place}", spell(argument, language) if isinstance(argument, list) else str(argument))
        lines.append(line)
    return "\n\t".join(lines)


def _c_jobs(plan: Plan, jobs: Jobs) -> str:
    workers = "".join(f'"{name}", ' for name in jobs.workers)
    keyed = f"{plan.trigger}, {plan.until}, {jobs.keys[0]}, {jobs.keys[1]}" if plan.until else ""
    return (f"\nconst struct jobs jobs = {{\n\t{jobs.transport}, {jobs.origin}, {jobs.handler}, {jobs.connections}, "
            f"{jobs.pause_us}, {{ {workers}NULL }},\n\t{jobs.shares_queue:d}, {jobs.defers:d}, {jobs.connects_early:d}, {keyed}\n}};\n")


def c_source(plan: Plan) -> str:
    opaque = "noinline, weak" if plan.compiler == "clang" else "noipa"
    roles = "".join(f'\t\t{{ "{role.name}", {role.part}, {role.function}, {role.gap_us} }},\n' for role in plan.roles)
    return "".join([
        f'#include <poll.h>\n#include "tests/accuracy/{"jobs" if plan.jobs else "driver"}.h"\n\n',
        *(f"__attribute__(({opaque})) function {name};\n" for name in plan.functions),
        *(f"\nuint64_t {name}(uint64_t x, struct call *c)\n{{\n\t{spell(steps, 'c')}\n\treturn x;\n}}\n"
          for name, steps in plan.functions.items()),
        f'\nconst struct service service = {{\n\t{{\n{roles}\t}},\n\t"{plan.schedule}", {plan.first_helper}, ',
        f"{plan.spike_us if plan.cause == 'fork' else 0}, {int(plan.modelled)}",
        ", jobs_prepare, jobs_serve\n};\n" + _c_jobs(plan, plan.jobs) if plan.jobs else "\n};\n"])


def _go_jobs(plan: Plan, jobs: Jobs) -> str:
    fields = (jobs.transport, jobs.origin, jobs.handler, jobs.connections, jobs.pause_us, len(jobs.workers),
              str(jobs.shares_queue).lower(), str(jobs.connects_early).lower(), plan.trigger if plan.until else "nil",
              plan.until or "nil", *jobs.keys)
    return f"\nfunc init() {{\n\tprepare, serve, jobs = jobsPrepare, jobsServe, pool{{{', '.join(map(str, fields))}}}\n}}\n"


def go_source(plan: Plan) -> str:
    roles = "".join(f'\t\t{{"{role.name}", {role.part}, {role.function}, {role.gap_us}}},\n' for role in plan.roles)
    body = "".join([
        *(f"\n//go:noinline\nfunc {name}(x uint64, c *call) uint64 {{\n\t{spell(steps, 'go')}\n\treturn x\n}}\n"
          for name, steps in plan.functions.items()),
        f'\nfunc init() {{\n\troles = []role{{\n{roles}\t}}\n\tschedule, firstHelper, modelled = "{plan.schedule}", ',
        f"{plan.first_helper}, {str(plan.modelled).lower()}\n}}\n", _go_jobs(plan, plan.jobs) if plan.jobs else ""])
    imports = [package for package in ("runtime", "sync/atomic", "syscall", "time")
               if re.search(rf"\b{Path(package).name}\.", body)]
    return "package main\n\n" + "".join(f'import "{package}"\n' for package in imports) + body


@cache
def _hook_flags(compiler: str, which: str) -> list[str]:
    if not compiler:
        return []
    return shlex.split(subprocess.check_output(["pkg-config", which, f"pt-tools-{compiler}"], text=True,
                                               env=os.environ | {"PKG_CONFIG_PATH": str(BUILD / "lib/pkgconfig")}))


def _cc(compiler: str = "") -> list[str]:
    """With the hooks of that compiler, or else plain GCC."""
    return [compiler or "gcc", *C_FLAGS, *_hook_flags(compiler, "--cflags")]


def _drivers(plan: Plan) -> list[str]:
    return ["driver"] + ["jobs"] * bool(plan.jobs)


def compile_drivers(workshop: Path, plans: list[Plan]) -> None:
    """What the C services are linked to, and their clients."""
    for name, compiler in {(name, plan.compiler) for plan in plans if plan.language == "c" for name in _drivers(plan)}:
        subprocess.run([*_cc(compiler), "-c", HERE / f"{name}.c", "-o", f"{name}{compiler}.o"], cwd=workshop, check=True)
    if any(plan.compiler for plan in plans):
        shutil.copy(BUILD / "lib/libpt-tools.so.1", workshop)  # an ordinary user may not be able to reach the build
    if any(plan.jobs for plan in plans):
        subprocess.run([*_cc(), HERE / "clients.c", "-o", "clients"], cwd=workshop, check=True)


def compile_service(plan: Plan, folder: Path, workshop: Path) -> None:
    """Leaves the program `service` in the folder, beside its source."""
    if plan.language == "go":
        (folder / "service.go").write_text(go_source(plan))
        drivers = [f"{name}.go" for name in _drivers(plan)]
        for name in drivers:
            shutil.copy(HERE / name, folder)
        command = ["go", "build", "-ldflags=-w", "-o", "service", "service.go", *drivers]
    else:
        (folder / "service.c").write_text(c_source(plan))
        frames = "-fno-omit-frame-pointer" if plan.frame_pointers else "-fomit-frame-pointer"
        drivers = [str(workshop / f"{name}{plan.compiler}.o") for name in _drivers(plan)]
        runtime = [*_hook_flags(plan.compiler, "--libs"), f"-Wl,-rpath,{workshop}"] if plan.compiler else []
        subprocess.run([*_cc(plan.compiler), frames, "-c", "service.c"], cwd=folder, check=True)
        command = [plan.compiler or "gcc", "-pthread", "service.o", *drivers, *runtime, "-o", "service"]
    if plan.jobs:
        shutil.copy(workshop / "clients", folder)
    subprocess.run(command, cwd=folder, check=True)
