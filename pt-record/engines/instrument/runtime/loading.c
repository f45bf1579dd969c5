/* What each module calls as it is loaded and unloaded. MIT licence. */
#include "pt-record/engines/instrument/runtime/runtime.h"

#define LONGEST_WAIT_SECONDS 5
#define EXPORTED __attribute__((visibility("default")))

EXPORTED void pt_tools_load(struct hook_module *module);
EXPORTED void pt_tools_unload(struct hook_module *module);

/* While being recorded, the program waits here until the module is patched, so that its first calls
 * are seen too. */
EXPORTED void pt_tools_load(struct hook_module *module)
{
	session_add_module(module);

	struct thread *thread = SHARED_GET(control.wanted) ? thread_join() : NULL;

	if (!thread)
		return;

	const struct hook_header *header = thread->arena.header;
	uint64_t deadline = now() + LONGEST_WAIT_SECONDS * header->ticks_per_second;

	SHARED_SET(thread->ring->awaits_hooks, true);
	while (SHARED_GET(thread->ring->awaits_hooks) && session_is_fresh(header, 1) &&
	       now() < deadline)
		nap();
}

/* Waits while the recorder is patching. Otherwise other memory could take the module's place
 * between the recorder's read and its write. */
EXPORTED void pt_tools_unload(struct hook_module *module)
{
	session_remove_module(module);
	while (SHARED_GET(control.patching_until) && now() < SHARED_GET(control.patching_until))
		nap();
}
