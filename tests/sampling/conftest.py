import subprocess

import pytest


@pytest.fixture
def background():
    """Starts programs, and ends them after the test."""
    started = []

    def start(*command):
        started.append(subprocess.Popen([str(word) for word in command]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
