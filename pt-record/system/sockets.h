/* What /proc says of a process's descriptors. All of it needs the right to trace the process. */
#pragma once

#include "pt-record/settings/settings.h"

enum serving {
	SERVING_UNKNOWN,
	SERVING_NONE,
	SERVING_SOME
};

/* Whether any of the processes listens on a TCP or Unix stream socket, or has accepted one. */
int sockets_find_serving(struct error *err, const id_list *pids, enum serving *ret);

struct address_text {
	char text[112];
};

/* "127.0.0.1:80" or "[::1]:80". `bytes` are in the network's order. */
struct address_text address_format(int family, const void *bytes, uint16_t port);
/* Gives a file's path, or a TCP socket's peer; nothing for any other descriptor. A socket takes a
 * pass over all of the kernel's, and is left out unless `may_search`. Returns whether it searched.
 */
bool descriptor_describe(uint32_t tid, uint32_t descriptor, bool may_search, char *text,
			 size_t size);
