"""The options of `perf record` that watch the whole machine. They are tested only here, where every process is the test's own."""

import pytest
from sampling.perf_reports import OFF_CPU, compare_with_perf, folded, profile, program

FORMS = {"all": "--all-cpus", "cpu": "--cpu 1", "cgroup": "--all-cpus --cgroup perf_box",
         "waits": "--all-cpus -e sched:sched_switch -e sched:sched_waking --switch-events"}


@pytest.fixture
def recorded(guest):
    """The program has the same path there as here, so that both perf and we find it."""
    record = "perf record -q -N --no-bpf-event -e cpu-clock -F 500 -g"
    each_form = "\n".join(f"{record} {options} -o {name} -- taskset 2 {program()} 40" for name, options in FORMS.items())
    return guest.run(f"""mkdir -p {program().parent} /sys/fs/cgroup/perf_box; cp /bin/every_option {program()}
        echo $$ > /sys/fs/cgroup/perf_box/cgroup.procs
        {each_form}
        {program()} 100000 &
        {record} --uid 0 -o user -- sleep 0.3""").folder


@pytest.mark.parametrize("name", [*FORMS, "user"])
def test_the_answer_is_perfs(recorded, name):
    stacks, _ = compare_with_perf(recorded / name, "cpu-clock")
    assert any(stack[-3:] == ("main", "serve", "heavy") for stack in stacks)


def test_threads_wait_and_idle_cpus_do_not(recorded):
    stacks, _ = folded(profile(recorded / "waits")[0], "--per-thread")
    idle = [stack for stack in stacks if stack[0].startswith("swapper/")]
    assert idle and not any(OFF_CPU in stack for stack in idle)
    assert sum(weight for stack, weight in stacks.items() if stack[0].startswith("every_option") and stack[-1] == OFF_CPU
               and len(stack) > 3) > 35e6
