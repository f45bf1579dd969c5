"""Keeps two lines of its input in its heap, and works on them until it is killed."""

import hashlib

text, data = input(), input().encode()
print("ready", flush=True)
while True:
    hashlib.sha256(text.encode() + data).digest()
