#include "pt-record/bpf/addresses.h"

#include <stdio.h>
#include <sys/socket.h>

#include "common/util/cursor.h"

struct address_text peer_format(const struct socket_address *peer)
{
	struct address_text address = { "" };
	size_t size = min_u64(peer->name_size, sizeof(peer->bytes));

	if ((peer->family == AF_INET || peer->family == AF_INET6) && peer->port)
		return address_format(peer->family, peer->bytes, peer->port);
	/* An abstract name begins with a zero byte. */
	if (peer->family == AF_UNIX && size)
		snprintf(address.text, sizeof(address.text), "%c%.*s", peer->bytes[0] ?: '@',
			 (int)size - 1, (const char *)peer->bytes + 1);
	else if (peer->family == AF_UNIX && peer->pid)
		snprintf(address.text, sizeof(address.text), "pid %u", peer->pid);
	return address;
}

void wait_object_format(const struct wait_object_record *record, char *text, size_t size)
{
	struct cursor parts = cursor_within(SPAN_OF(record->path), 0, record->path_size);
	char path[sizeof(record->path) + 1], *start = path + sizeof(path) - 1;

	if (record->peer.family) {
		snprintf(text, size, "%s", peer_format(&record->peer).text);
		return;
	}
	for (*start = '\0'; cursor_left(&parts);) {
		const char *part = cursor_string(&parts);

		start -= strlen(part) + 1;
		*start = '/';
		memmove(start + 1, part, strlen(part));
	}

	size_t length = strlen(start), room = size - sizeof("...");

	snprintf(text, size, "%s%s", length && (!record->is_whole || length > room) ? "..." : "",
		 start + length - min_u64(length, room));
}
