"""Secrets for tests/programs/record/secrets.c and others to hold, and the search for them."""

import random
import string

import streams
from harness import build_program, need, run

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SECRET_SIZE = 32
# Eight bytes of a secret are a find, as a register or one word of a stack would have them.
WORD = 8


def program(executable_stack=False):
    flags = ["-DEXECUTABLE_STACK", "-zexecstack"] if executable_stack else []
    return build_program("record/secrets.c", "-O2", "-pthread", "-D_GNU_SOURCE", *flags)


def make_secrets(seed, count=32):
    generator = random.Random(seed)
    return ["".join(generator.choices(string.ascii_letters, k=SECRET_SIZE)) for _ in range(count)]


def plain_bytes(*files):
    """The files, and every zstd frame in their chunks decompressed. A frame ends its chunk."""
    need("zstd")
    contents = [file.read_bytes() for file in files]
    payloads = [chunk.payload for content in contents for chunk in streams.chunks(content)]
    frames = [payload[payload.index(ZSTD_MAGIC):] for payload in payloads if ZSTD_MAGIC in payload[:100]]
    return b"".join(contents) + run("zstd", "-dc", input=b"".join(frames)).stdout


def leaked(data, secrets_by_kind):
    """The kinds whose secret is in the data, as bytes or as UTF-16."""
    def is_found(secret):
        return any(secret[at:at + WORD] in data for at in range(0, len(secret) - WORD + 1, WORD // 2))

    return [kind for kind, secret in secrets_by_kind.items() if is_found(secret.encode()) or secret.encode("utf-16le") in data]
