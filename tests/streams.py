"""Reads and writes the chunks of recordings and event streams, as the format pages describe them."""

import struct
import zlib
from collections import namedtuple

EVENTS_MAGIC = b"\x89PTEVT\r\n"
SYNC = 0x4B4843F5
FILE_HEADER_SIZE = 16
CHUNK_HEADER_SIZE = 24

Chunk = namedtuple("Chunk", "type payload start end")
Location = namedtuple("Location", "path address function_flags name flags line function_line inlined")


def checked(header):
    return header + struct.pack("<I", zlib.crc32(header))


def file_header(magic, version=1):
    return checked(magic + struct.pack("<I", version))


def chunk(kind, payload, required=True, claimed_size=None):
    fields = (SYNC, kind, required, claimed_size or len(payload), zlib.crc32(payload))
    return checked(struct.pack("<I4sIII", *fields)) + payload


def chunks(data):
    """Of one undamaged file."""
    start = FILE_HEADER_SIZE
    while start < len(data):
        sync, kind, _, size = struct.unpack_from("<I4sII", data, start)
        assert sync == SYNC
        end = start + CHUNK_HEADER_SIZE + size
        yield Chunk(kind, data[start + CHUNK_HEADER_SIZE:end], start, end)
        start = end


def rewrite(data, change):
    """The file with each payload replaced by change(chunk), and with right checksums."""
    return data[:FILE_HEADER_SIZE] + b"".join(chunk(each.type, change(each)) for each in chunks(data))


def table(stream, kind, layout=None):
    """A table of definitions by id: tuples of the struct `layout`, or else strings."""
    entries = [struct.unpack(layout, bytes(struct.calcsize(layout))) if layout else ""]
    for each in chunks(stream):
        if each.type == kind and layout:
            entries += struct.iter_unpack(layout, each.payload[16:])
        elif each.type == kind:
            entries += each.payload[16:].decode(errors="surrogateescape").split("\0")[:-1]
    return entries


def locations(stream):
    """Every location of a symbolized stream. `inlined` lists (name, call site), innermost first."""
    strings, names = table(stream, b"STRS"), table(stream, b"NAME")
    images, functions = table(stream, b"IMGS", "<II40x"), table(stream, b"FUNC", "<20xI8x")
    inlined_calls = table(stream, b"INLN", "<4I")

    def chain(number):
        while number:
            number, name, file, line = inlined_calls[number]
            yield names[name], (names[file], line)

    pairs = zip(table(stream, b"LOCS", "<8xQII"), table(stream, b"PLCE", "<7I4x"), strict=True)
    return [
        Location(strings[images[image][1]], address, functions[function][0], names[name], flags,
                 (names[file], line), (names[function_file], function_line), list(chain(inlined)))
        for (address, image, function), (flags, name, file, line, function_file, function_line, inlined)
        in pairs
    ][1:]


def table_chunk(kind, layout, entries, first_id=1):
    """Defines tuples of the struct `layout`, or strings if that is None."""
    body = b"".join(struct.pack(layout, *entry) if layout else entry.encode() + b"\0"
                    for entry in entries)
    entry_size = struct.calcsize(layout) if layout else 0
    return chunk(kind, struct.pack("<III4x", first_id, len(entries), entry_size) + body)


def event_stream(*body):
    return file_header(EVENTS_MAGIC) + b"".join(body) + chunk(b"END ", bytes(4))
