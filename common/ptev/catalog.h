/* The definitions of one event stream. Index a table by id: entry 0 is zeros, or "" for strings.
 * Every id inside an entry is in range, because the reader checks them. */
#pragma once

#include "common/ptev/events.h"
#include "common/util/cursor.h"
#include "common/util/hash.h"

enum catalog_table {
	TABLE_STRINGS,
	TABLE_SOURCES,
	TABLE_THREADS,
	TABLE_IMAGES,
	TABLE_FUNCTIONS,
	TABLE_LOCATIONS,
	TABLE_STACK_FRAMES,
	TABLE_EDGES,
	TABLE_NAMES, /* pt-symbolize adds this one and those below */
	TABLE_INLINED_CALLS,
	TABLE_PLACES,
	TABLE_COUNT
};

struct string_table {
	ARRAY(const char *) by_id;
	struct intern texts;
};

struct catalog {
	struct string_table strings, names;
	ARRAY(struct source) sources;
	ARRAY(struct thread) threads;
	ARRAY(struct image) images;
	ARRAY(struct function) functions;
	ARRAY(struct location) locations;
	ARRAY(struct stack_frame) stack_frames;
	ARRAY(struct edge) edges;
	ARRAY(struct inlined_call) inlined_calls;
	ARRAY(struct place) places;
	size_t written[TABLE_COUNT];
	/* Whether each of those marker chunks is written. */
	bool wrote_later_kinds, wrote_has_stages, wrote_source_marks;
};

int catalog_init(struct error *err, struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

/* For writers. NULL and "" are id 0. */
int string_table_add(struct error *err, struct string_table *table, const char *text,
		     uint32_t *ret);

/* Writes the entries of tables `first` to `last` that have not been written yet. */
void catalog_write_new(struct catalog *catalog, struct output *out, enum catalog_table first,
		       enum catalog_table last);
void catalog_write_thread(const struct catalog *catalog, struct output *out, uint32_t id);

/* The table that a chunk type defines, or TABLE_COUNT. */
enum catalog_table catalog_table_of(uint32_t chunk_type);
/* Returns 1, or 0 if the chunk is malformed, or -1. `bytes_lost` limits how many ids may have been
 * lost to damage. Lost ids become zeroed entries. */
int catalog_read(struct error *err, struct catalog *catalog, const struct chunk *chunk,
		 uint64_t bytes_lost);

static inline const char *catalog_string(const struct catalog *catalog, uint32_t id)
{
	return catalog->strings.by_id.items[id];
}

static inline const char *catalog_name(const struct catalog *catalog, uint32_t id)
{
	return catalog->names.by_id.items[id];
}

/* Gives zeros if the place is not defined yet, or if the stream has not been through
 * pt-symbolize. */
static inline const struct place *catalog_place(const struct catalog *catalog, uint32_t location)
{
	return &catalog->places.items[location < catalog->places.count ? location : 0];
}

static inline const struct source *catalog_source(const struct catalog *catalog)
{
	return &ARRAY_LAST(&catalog->sources);
}

/* Appends a name for code that has no symbol. That is object+0xoffset, with the offset of the
 * function's start, or of the location itself if the function is unbounded. If there is no image,
 * it is the bare address. */
void catalog_nameless(const struct catalog *catalog, uint32_t location, struct buffer *name);
