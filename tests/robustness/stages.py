"""What the tests of bad input and faults share."""

import os

from harness import BUILD, build_program, run

READERS = ["pt-decode", "pt-symbolize", "pt-export"]
MEMORY_CAP = 1 << 30
CPU_SECONDS_CAP = 20


def worker():
    return build_program("robustness/worker.c", "-O0", "-g", "-static")


def is_sanitized():
    program = (BUILD / "bin/pt-decode").read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def run_capped(*command, **options):
    """Sanitizers reserve terabytes of addresses, so they watch the memory in use themselves."""
    limits = [f"--cpu={CPU_SECONDS_CAP}", *([] if is_sanitized() else [f"--as={MEMORY_CAP}"])]
    sanitizer = f"hard_rss_limit_mb={MEMORY_CAP >> 20}:allocator_may_return_null=1:exitcode=99"
    environment = {**os.environ, "ASAN_OPTIONS": sanitizer, "UBSAN_OPTIONS": "exitcode=99"}
    return run("prlimit", *limits, *command, env=environment, timeout=120, **options)


def steps(text):
    """Each event's kind and addresses, from --text output, but for the marks between them."""
    fields = (line.split(b"\t", 6)[3:6] for line in text.splitlines()[1:])
    return [tuple(each) for each in fields if each[0] not in (b"gap", b"trigger", b"exit")]
