/* Formats the socket addresses and file paths that the BPF programs read. */
#pragma once

#include "pt-record/bpf/kernel/protocol.h"
#include "pt-record/system/sockets.h"

/* An internet address, a Unix socket's name, or else "pid N"; "" if none is known. */
struct address_text peer_format(const struct socket_address *peer);
/* Gives "" for a descriptor with no name. A path that does not fit begins with "...". */
void wait_object_format(const struct wait_object_record *record, char *text, size_t size);
