import pytest
from harness import BUILD, ROOT, run

UNITS = sorted(path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("tests/unit/*/*.c"))


@pytest.mark.parametrize("program", UNITS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_unit(program):
    done = run(BUILD / program, status=None)
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
