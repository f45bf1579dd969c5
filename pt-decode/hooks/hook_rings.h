/* Decodes the rings of the instrument engine, on the main thread. Their records wait here until the
 * round ends, since a fiber may have moved from one thread's ring to another's. */
#pragma once

#include "pt-decode/code/processes.h"
#include "pt-decode/hooks/hook_stacks.h"
#include "pt-decode/output/event_writer.h"

/* It points into itself, so it must not move. */
struct hook_rings {
	struct event_writer *writer;
	struct threads *threads;
	struct processes *processes;
	struct hook_code code;
	struct hook_stacks stacks;
	ARRAY(struct ring *) all;
	struct map by_stream;
	uint32_t snapshot, last_epoch;
};

void hook_rings_init(struct hook_rings *rings, struct event_writer *writer, struct threads *threads,
		     struct processes *processes);
void hook_rings_free(struct hook_rings *rings);

/* If the piece's snapshot is not wanted, only the last ringful is kept, since the next snapshot may
 * reach back that far. */
int hook_rings_add(struct error *err, struct hook_rings *rings, const struct capture_hooks *piece,
		   bool is_wanted);
/* Writes the events up to the round's end. Call event_writer_take_sideband first. */
int hook_rings_write(struct error *err, struct hook_rings *rings, uint64_t time, uint32_t snapshot);
