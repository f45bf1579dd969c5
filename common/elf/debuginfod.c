#include "common/elf/debuginfod.h"

#include <dlfcn.h>
#include <pthread.h>

#include "common/util/notice.h"

typedef int find_function(void *client, const unsigned char *build_id, int size, char **path);

/* There is one client for the whole process, since the environment configures it. */
static struct {
	pthread_mutex_t lock;
	bool tried_loading, has_failed;
	void *client;
	find_function *find_executable, *find_debuginfo;
} library = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void load(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	library.tried_loading = true;
	if (!urls || !*urls)
		return;
	void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);

	if (!handle) {
		notice("DEBUGINFOD_URLS has no effect until libdebuginfod1 is installed: %s",
		       dlerror());
		return;
	}
	void *(*begin)(void) = dlsym(handle, "debuginfod_begin");

	library.find_executable = dlsym(handle, "debuginfod_find_executable");
	library.find_debuginfo = dlsym(handle, "debuginfod_find_debuginfo");
	if (begin && library.find_executable && library.find_debuginfo)
		library.client = begin();
	if (!library.client)
		notice("DEBUGINFOD_URLS has no effect: libdebuginfod did not start");
}

/* The path of the copy in the client's cache, to be freed; or NULL. */
static char *download(const struct wanted_file *wanted)
{
	char *path = NULL;

	if (!library.tried_loading)
		load();
	if (!library.client || library.has_failed || !wanted->build_id.size)
		return NULL;
	progress("asking debuginfod for %s", wanted->path);

	find_function *find =
		wanted->content == WANTS_CODE ? library.find_executable : library.find_debuginfo;
	int fd = find(library.client, wanted->build_id.bytes, wanted->build_id.size, &path);

	if (fd >= 0) {
		close(fd);
		return path;
	}
	/* Each further object would wait for the same timeout. */
	library.has_failed = fd != -ENOENT;
	if (library.has_failed)
		notice("debuginfod failed for %s: %s; check DEBUGINFOD_URLS. It is not asked again",
		       wanted->path, strerror(-fd));
	return NULL;
}

struct elf_file *debuginfod_fetch(const struct resolver *resolver, const struct wanted_file *wanted)
{
	pthread_mutex_lock(&library.lock);
	AUTO(free_memory) char *path = download(wanted);

	pthread_mutex_unlock(&library.lock);
	return path ? resolver_try(resolver, wanted, path) : NULL;
}
