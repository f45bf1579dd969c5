"""An nginx of the test's own, with one worker, on a free loopback port."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import await_condition, need
from live import started

CONFIGURATION = """daemon off; worker_processes 1; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; keepalive_requests 1000000; server {{ listen 127.0.0.1:{}; {} }} }}"""


@contextmanager
def nginx(work: Path, directives: str, *prefix: str | int) -> Iterator[tuple[int, int]]:
    """The master's process id, and the port. `directives` go into the server block."""
    need("nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (work / "nginx.conf").write_text(CONFIGURATION.format(port, directives))
    with started(*prefix, "nginx", "-e", "stderr", "-p", work, "-c", "nginx.conf", stderr=subprocess.DEVNULL) as master:
        try:
            await_condition(Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text, master)
            yield master.pid, port
        finally:
            master.terminate()
            master.wait()
