"""An HTTP service with a job that blocks its event loop. It prints its port."""

import asyncio
import socket
import time

from aiohttp import web


def checksum(rounds):
    total = 0
    for i in range(rounds):
        total = (total * 31 + i) & 0xFFFF
    return total


def rebuild_index():
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        checksum(5000)


async def handle(request):
    if request.path == "/admin/rebuild":
        asyncio.get_running_loop().call_later(0.001, rebuild_index)
    checksum(200)
    return web.Response()


application = web.Application()
application.router.add_get("/{path:.*}", handle)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(application, sock=listener, print=None, access_log=None)
