/* Downloads debug files from the servers in DEBUGINFOD_URLS. The client library is loaded only
 * when it is needed: with curl and TLS behind it, it takes longer to load than most runs take. */
#pragma once

#include "common/elf/elf_file.h"

/* Zero it to start. */
struct debuginfod {
	bool tried_loading;
	void *client;
	int (*find)(void *client, const unsigned char *build_id, int size, char **path);
	void (*end)(void *client);
};

/* The path of the copy in the client's cache, to be freed; or NULL. */
char *debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id, const char *name);
void debuginfod_deinit(struct debuginfod *debuginfod);
