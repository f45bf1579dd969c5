#include "pt-decode/sideband/pending.h"

void pending_sideband_clear(struct pending_sideband *pending)
{
	ARRAY_EACH(update, &pending->updates)
		free(update->event.payload);
	array_free(&pending->updates);
	array_free(&pending->holes);
	array_free(&pending->pauses);
}

int pending_sideband_add_event(struct error *err, struct pending_sideband *pending,
			       const struct traced_thread *thread, struct side_event event)
{
	if (ARRAY_PUSH(err, &pending->updates, (struct thread_update){ thread, NULL, event }) == 0)
		return 0;
	free(event.payload);
	return -1;
}
