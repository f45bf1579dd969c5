import os
import re
import signal
from pathlib import Path

import pytest

# A shell's background job or nohup ignores these, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for ignored in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(ignored, signal.SIG_DFL)

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and "PT_EXPECTED_SKIPS" in os.environ:
        listing = Path(os.environ["PT_EXPECTED_SKIPS"])
        patterns = [line for line in listing.read_text().splitlines() if line and not line.startswith("#")]
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "xfail"
        if not any(re.search(pattern, reason) for pattern in patterns):
            report.outcome = "failed"
            report.longrepr = f"skipped for a reason that {listing.name} does not list: {reason}"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    tests = {outcome: {report.nodeid for report in reporter.stats.get(outcome, [])}
             for outcome in ("passed", "failed", "error", "skipped")}
    failed = tests["failed"] | tests["error"]
    outcomes = {"passed": tests["passed"] - failed, "failed": failed, "skipped": tests["skipped"]}
    if "PT_TEST_LOG" in os.environ:
        with open(os.environ["PT_TEST_LOG"], "a") as log:
            log.writelines(f"{outcome} {name}\n" for outcome, names in outcomes.items() for name in names)
    print(", ".join(f"{len(names)} {outcome}" for outcome, names in outcomes.items() if names or outcome != "skipped"))
