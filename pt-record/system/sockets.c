#include "pt-record/system/sockets.h"

#include <arpa/inet.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/io/files.h"
#include "common/util/lines.h"
#include "pt-record/system/proc.h"

#define LARGEST_LISTING (256 * MIB)

static const char *const tcp_listings[] = { "tcp", "tcp6" };

struct address_text address_format(int family, const void *bytes, uint16_t port)
{
	bool is_mapped =
		family == AF_INET6 && memcmp(bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
	char host[INET6_ADDRSTRLEN] = "";
	struct address_text address;

	family = is_mapped ? AF_INET : family;
	inet_ntop(family, (const uint8_t *)bytes + (is_mapped ? 12 : 0), host, sizeof(host));
	snprintf(address.text, sizeof(address.text), family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
		 port);
	return address;
}

/* From the target of a link in /proc/PID/fd; 0 if that is no socket. */
static uint64_t socket_inode(const char *link)
{
	return starts_with(link, "socket:[") ? strtoull(link + strlen("socket:["), NULL, 10) : 0;
}

/* ---- The kernel's listings */

/* Empty if it cannot be read. */
static struct cursor read_listing(uint32_t pid, const char *name, struct buffer *ret)
{
	struct error ignored;

	ret->size = 0;
	file_read_all(&ignored, proc_path(pid, "net/%s", name).text, LARGEST_LISTING, ret);
	return cursor_over(buffer_span(ret));
}

static uint64_t take_decimal(struct cursor *line)
{
	struct cursor digits = cursor_over(line_take_field(line));
	uint64_t number = 0;

	while (cursor_left(&digits))
		number = number * 10 + (uint64_t)(cursor_u8(&digits) - '0');
	return number;
}

static uint32_t take_hex_digits(struct cursor *field, size_t count)
{
	struct cursor digits = cursor_over(cursor_span(field, count));
	uint64_t number = 0;

	line_take_hex(&digits, &number);
	return (uint32_t)number;
}

struct listed_address {
	uint32_t words[4];
	uint16_t port;
};

/* Words of 32 bits, a colon and a port. */
static struct listed_address take_address(struct cursor *line)
{
	struct cursor field = cursor_over(line_take_field(line));
	struct listed_address address = { 0 };

	for (size_t i = 0; i < COUNT_OF(address.words) && !cursor_skip_prefix(&field, ":"); i++)
		address.words[i] = take_hex_digits(&field, 8);
	cursor_skip_prefix(&field, ":");
	address.port = (uint16_t)take_hex_digits(&field, 4);
	return address;
}

struct tcp_entry {
	struct listed_address local, peer;
	uint64_t state, inode;
};

static bool next_tcp_entry(struct cursor *listing, struct tcp_entry *ret)
{
	struct cursor line;

	if (!lines_next(listing, &line))
		return false;
	line_take_field(&line);
	*ret = (struct tcp_entry){ .local = take_address(&line) };
	ret->peer = take_address(&line);
	line_take_hex(&line, &ret->state);
	for (int skipped = 0; skipped < 5; skipped++)
		line_take_field(&line);
	ret->inode = take_decimal(&line);
	return true;
}

/* ---- Serving */

/* A worker may have been handed its connection by a process that is not traced. */
static bool serves_tcp(struct cursor listing, const struct map *inodes)
{
	bool is_listened_on[UINT16_MAX + 1] = { 0 };
	struct tcp_entry entry;

	for (struct cursor rest = listing; next_tcp_entry(&rest, &entry);)
		is_listened_on[entry.local.port] |= entry.state == TCP_LISTEN;
	while (next_tcp_entry(&listing, &entry)) {
		if (is_listened_on[entry.local.port] && map_get(inodes, entry.inode))
			return true;
	}
	return false;
}

/* A Unix socket with a name is taken for a server's: an accepted one has its listener's name, and a
 * client's seldom has any. */
static bool serves_unix(struct cursor listing, const struct map *inodes)
{
	for (struct cursor line; lines_next(&listing, &line);) {
		uint64_t type = 0;

		for (int skipped = 0; skipped < 4; skipped++)
			line_take_field(&line);
		line_take_hex(&line, &type);
		line_take_field(&line);
		if (map_get(inodes, take_decimal(&line)) && type == SOCK_STREAM &&
		    cursor_left(&line))
			return true;
	}
	return false;
}

int sockets_find_serving(struct error *err, const id_list *pids, enum serving *ret)
{
	AUTO(map_free) struct map inodes = { 0 };
	AUTO(buffer_free) struct buffer text = { 0 };
	bool is_serving = false, is_readable = false;

	ARRAY_EACH(pid, pids) {
		AUTO(array_free) id_list descriptors = { 0 };
		uint32_t tid = proc_live_thread(*pid);

		if (proc_list_descriptors(err, tid, &descriptors) < 0)
			return -1;
		ARRAY_EACH(number, &descriptors) {
			char link[32] = "";

			is_readable |= readlink(proc_path(tid, "fd/%u", *number).text, link,
						sizeof(link) - 1) > 0;
			if (socket_inode(link) && map_put(err, &inodes, socket_inode(link), 1) < 0)
				return -1;
		}
	}
	for (size_t i = 0; i < COUNT_OF(tcp_listings) && inodes.count && !is_serving; i++)
		is_serving =
			serves_tcp(read_listing(pids->items[0], tcp_listings[i], &text), &inodes);
	if (inodes.count && !is_serving)
		is_serving = serves_unix(read_listing(pids->items[0], "unix", &text), &inodes);
	*ret = is_serving ? SERVING_SOME : is_readable ? SERVING_NONE : SERVING_UNKNOWN;
	return 0;
}

/* ---- One descriptor */

static void find_peer(uint32_t tid, uint64_t inode, char *text, size_t size)
{
	AUTO(buffer_free) struct buffer contents = { 0 };

	for (size_t i = 0; i < COUNT_OF(tcp_listings) && !*text; i++) {
		struct cursor listing = read_listing(tid, tcp_listings[i], &contents);

		for (struct tcp_entry entry; next_tcp_entry(&listing, &entry);) {
			if (entry.inode == inode && entry.peer.port)
				snprintf(text, size, "%s",
					 address_format(i ? AF_INET6 : AF_INET, entry.peer.words,
							entry.peer.port)
						 .text);
		}
	}
}

bool descriptor_describe(uint32_t tid, uint32_t descriptor, bool may_search, char *text,
			 size_t size)
{
	char link[PATH_MAX] = "";
	ssize_t length = readlink(proc_path(tid, "fd/%u", descriptor).text, link, sizeof(link) - 1);
	bool searches = may_search && socket_inode(link);

	*text = '\0';
	if (*link == '/' && (size_t)length < size)
		snprintf(text, size, "%s", link);
	else if (*link == '/')
		snprintf(text, size, "...%s", link + length - (size - sizeof("...")));
	if (searches)
		find_peer(tid, socket_inode(link), text, size);
	return searches;
}
