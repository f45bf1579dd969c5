"""usage: run.py WORK_FOLDER [BENCHMARK...]

Prints each figure beside its target, as a Markdown table. Recordings stay in the folder.
"""

import importlib
import os
import sys
from pathlib import Path

BENCHMARKS = ("decoder", "pipeline", "large_programs", "archive", "store", "scaling", "large_snapshot",
              "symbolizer", "unwinder", "export_cost", "recorder", "probe_cost", "servers", "recall_table",
              "recorder_memory", "waits", "instrument")


def main(folder: str, *names: str) -> None:
    work = Path(folder).resolve()
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    model = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    print(f"{model.partition(': ')[2]}, {os.cpu_count()} CPUs. All PT traces are from the software engine.\n")
    print("| What | Measured | Target |\n|---|---|---|")
    for name in names or BENCHMARKS:
        for row in importlib.import_module(name).measure(work):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
