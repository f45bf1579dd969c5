#include "pt-symbolize/search/debuginfod.h"

#include <dlfcn.h>

#include "common/util/notice.h"

static void load(struct debuginfod *debuginfod)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	debuginfod->tried_loading = true;
	if (!urls || !*urls)
		return;
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);

	if (!library) {
		notice("DEBUGINFOD_URLS has no effect until libdebuginfod1 is installed: %s",
		       dlerror());
		return;
	}
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");

	debuginfod->find = dlsym(library, "debuginfod_find_debuginfo");
	debuginfod->end = dlsym(library, "debuginfod_end");
	if (begin && debuginfod->find && debuginfod->end)
		debuginfod->client = begin();
	if (!debuginfod->client)
		notice("DEBUGINFOD_URLS has no effect: libdebuginfod did not start");
}

char *debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id, const char *name)
{
	char *path = NULL;

	if (!debuginfod->tried_loading)
		load(debuginfod);
	if (!debuginfod->client || !id->size)
		return NULL;
	progress("asking debuginfod for %s", name);
	int fd = debuginfod->find(debuginfod->client, id->bytes, id->size, &path);

	if (fd >= 0) {
		close(fd);
		return path;
	}
	if (fd == -ENOENT)
		return NULL;
	/* Each further object would wait for the same timeout. */
	notice("debuginfod failed for %s: %s; check DEBUGINFOD_URLS. It is not asked again", name,
	       strerror(-fd));
	debuginfod_deinit(debuginfod);
	return NULL;
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
	if (debuginfod->client)
		debuginfod->end(TAKE(debuginfod->client));
}
