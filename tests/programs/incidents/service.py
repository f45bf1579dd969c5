"""An HTTP service with incidents on demand. It prints its port."""

import gc
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

cache = []
stale = threading.Event()


def checksum(rounds):
    total = 0
    for i in range(rounds):
        total = (total * 31 + i) & 0xFFFF
    return total


def rebuild_index():
    """One call into C, which never offers the GIL to another thread."""
    return sum(range(15_000_000))


def indexer():
    while stale.wait():
        stale.clear()
        rebuild_index()


def fetch_row():
    """Gives up the GIL, as a call to a database would."""
    time.sleep(0.002)


def update_row():
    stale.set()
    fetch_row()


def render_report():
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        checksum(5000)


def drop_sessions():
    gc.collect()


def handle(path):
    checksum(200)
    if action := {"/row": fetch_row, "/update": update_row, "/report": render_report, "/drop": drop_sessions}.get(path):
        action()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/admin/fill":
            gc.disable()
            cache.extend([] for _ in range(5_000_000))
            gc.collect()
            gc.enable()
        else:
            handle(self.path)
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


threading.Thread(target=indexer, daemon=True).start()
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
