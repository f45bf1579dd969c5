"""A few of the seeds of `make accuracy`. A failure prints the folder in which its run is kept."""

import pytest

from accuracy.judge import Result, judge, missing_engines
from accuracy.plan import plans_for
from harness import BUILD, need

pytestmark = pytest.mark.slow


def result_of(label: str) -> Result:
    plan = {plan.label: plan for plan in plans_for(int(label.split("-")[0]))}.get(label)
    assert plan, "the generator has changed, so choose the seeds again"
    need("gcc", *((plan.compiler, "pkg-config") if plan.compiler else ("go",)))
    if reason := missing_engines().get(plan.engine):
        pytest.skip(reason)
    [result] = judge([plan], BUILD / "tests" / "accuracy")
    return result


@pytest.mark.parametrize("label", [
    "14-nothing-c-software", "19-chain-c-software", "51-sleep-c-software", "101-signal-c-software", "166-lock-c-software"])
def test_right_on_the_modelled_clock(label: str) -> None:
    result = result_of(label)
    assert result.words == {"right"}, str(result)


# Go's scheduler goes by the real clock, under the software engine too.
@pytest.mark.parametrize("label", [
    "2-timed-lock-c-sample", "15-compute-c-sample", "18-spin-lock-c-sample", "22-disk-c-sample", "24-fork-c-sample",
    "28-stop-c-sample", "29-nothing-c-sample-user", "31-lock-c-sample-user", "36-sleep-go-sample",
    "38-page-faults-go-sample-user", "42-preemption-c-sample", "55-child-c-sample",
    "250-child-go-sample", "75-compute-go-software",
    "103-stop-go-sample", "124-chain-go-software", "10001-queue-key-compute-c-sample",
    "10004-loop-busy-compute-c-sample", "10007-loop-request-sleep-c-sample"])
def test_never_wrong_in_real_time(label: str) -> None:
    result = result_of(label)
    assert "wrong" not in result.words, str(result)


@pytest.mark.parametrize("label", [
    "4-chain-gcc-instrument", "15-compute-clang-instrument", "29-nothing-gcc-instrument-user", "41-signal-gcc-instrument-user",
    "46-lock-clang-instrument", "55-child-clang-instrument", "113-page-faults-clang-instrument",
    "10001-queue-key-compute-clang-instrument", "10007-loop-request-sleep-gcc-instrument"])
def test_never_wrong_with_hooks(label: str) -> None:
    result = result_of(label)
    assert "wrong" not in result.words, str(result)
