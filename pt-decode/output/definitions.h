/* Assigns edges their ids in the stream, defines everything that they refer to, and writes batches
 * of events. */
#pragma once

#include "common/ptev/event_text.h"
#include "pt-decode/output/edge_registry.h"
#include "pt-decode/settings/settings.h"

/* A frame of a sampled stack, before it has its id in the stream. It has no padding. */
struct stack_frame_key {
	struct code_address at;
	uint32_t caller; /* the caller's frame number, or 0 */
	uint32_t flags;
};

struct definitions {
	const struct settings *settings;
	struct output *out;
	struct catalog catalog;
	struct event_text text;
	struct intern functions, locations;
	struct map function_ids; /* for ELF files: by the address of the struct code_function */
	struct map split_parts;
	uint32_t shared_images[IMAGE_RAW + 1]; /* all JIT code is one image, and so is the kernel */
	struct intern stack_frames;
	ARRAY(uint32_t) stack_frame_ids; /* by number; 0 until an event needs the frame */
	struct intern warnings;
	/* Samples and similar events arrive one by one, and are gathered here into a batch. */
	struct batch_header gathered;
	struct buffer gathered_events, gathered_values;
	struct edge_registry edges;
};

int definitions_init(struct error *err, struct definitions *definitions,
		     const struct settings *settings, struct output *out);
void definitions_deinit(struct definitions *definitions);

/* The strings of `info` go into the stream's source. */
int definitions_begin(struct error *err, struct definitions *definitions,
		      const struct capture_info *info);
/* Writes the definitions that have not been written yet. The source's flags cannot change after the
 * first call. */
void definitions_write_new(struct definitions *definitions);

/* Numbers a frame. A sample's edge key has the number of its innermost frame as its detail. */
int definitions_enter_stack_frame(struct error *err, struct definitions *definitions,
				  const struct stack_frame_key *key, uint32_t *ret);

/* Both give the edge's final id, and define the edge if it had none. */
int definitions_add(struct error *err, struct definitions *definitions, const struct edge_key *key,
		    uint32_t *ret);
int definitions_settle(struct error *err, struct definitions *definitions, uint32_t provisional_id,
		       uint32_t *ret);

/* If `*id` is 0, defines the thread and sets `*id`. Otherwise defines the thread again if its name
 * or its process's name has changed. */
int definitions_update_thread(struct error *err, struct definitions *definitions, uint32_t pid,
			      uint32_t tid, const char *name, const char *process_name,
			      uint32_t *id);

/* `checksum` is that of the events alone, or NULL. */
int definitions_write_batch(struct error *err, struct definitions *definitions,
			    const struct batch *batch, const uint32_t *checksum);
/* Writes the events that definitions_write_batch has held back. */
int definitions_write_gathered(struct error *err, struct definitions *definitions);
