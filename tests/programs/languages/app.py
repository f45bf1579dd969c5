"""Handles a request every few milliseconds. After a second, one of them is slow."""

import time


def rebuild_index():
    end = time.monotonic() + 0.2
    while time.monotonic() < end:
        sorted(range(1000), key=abs)


def handle(is_slow):
    if is_slow:
        rebuild_index()


start = time.monotonic()
while time.monotonic() < start + 1:
    handle(False)
    time.sleep(0.005)
handle(True)
