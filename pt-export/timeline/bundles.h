/* A BUNDLE is a row of short, whole calls in which nothing happened but calls and returns. It is
 * one step of a timeline, and its own steps lie apart, in a store:
 *
 *     timeline   handle(  parse(  [bundle]  )  read(  [syscall](  )  )  [bundle]  )
 *                                    |                                     |
 *     store              next( peek( ) ) next( ) strlen( )        free( ) free( )
 *
 * Nearly all calls of a long trace are in bundles. So a replay that looks for waits, marks or long
 * calls passes over them, and a copy of a timeline shares them. Where bundles begin and end depends
 * on how threads were scheduled, so no result may depend on it. */
#pragma once

#include "common/util/array.h"
#include "common/util/buffer.h"
#include "pt-export/timeline/spool.h"
#include "pt-export/timeline/steps.h"

/* The size of the store is most of the cost of a long trace, so a call takes four bytes there. The
 * bundles of one batch share a BLOCK: a 16-bit label for each entry, and then a byte, the HEAD, for
 * each entry and each exit. A head's lowest bit is the step's kind, and its other bits are the
 * delay since the previous step. A delay too long for a head is preceded by filler heads. */
#define BUNDLE_LABEL_LIMIT (1 << 16)
#define FILLER_DELAY 127
#define FILLER_HEAD (FILLER_DELAY << 1)

/* In a bundle no exit has flags, and every step fits one word (steps.h). */
struct bundle {
	uint64_t block_offset; /* in the store */
	uint32_t block_size;
	uint32_t labels_at, heads_at; /* in the block */
	uint32_t duration; /* from the first step to the last */
	uint32_t call_time; /* the part of `duration` that is inside its calls */
	uint16_t call_count, store;
};

#define BUNDLE_WORDS (sizeof(struct bundle) / sizeof(uint32_t))

/* Each worker thread of pt-export fills a store of its own. */
struct bundle_store {
	struct spool spool;
	bool may_have[BUNDLE_LABEL_LIMIT]; /* by label */
};

typedef ARRAY(struct bundle_store *) bundle_store_list;

/* Adds stores until there are `count`. */
int bundle_stores_provide(struct error *err, bundle_store_list *stores, size_t count);
void bundle_stores_free(bundle_store_list *stores);

/* The labels of the calls that a replay must not pass over. Zero it to start, and free it with
 * array_free. It stays empty if no bundle has any of them. */
typedef ARRAY(bool) bundle_search;

int bundle_search_add(struct error *err, bundle_search *search, const bundle_store_list *stores,
		      uint32_t label);

/* Reads bundles, and caches the last block. Zero it to start. */
struct bundle_reader {
	struct buffer block;
	uint64_t block_offset;
	uint32_t store;
	ARRAY(uint32_t) words; /* the steps of the last bundle unpacked */
};

void bundle_reader_free(struct bundle_reader *reader);
/* Call this before bundle_find or bundle_unpack. */
int bundle_load(struct error *err, struct bundle_reader *reader, const bundle_store_list *stores,
		const struct bundle *bundle);
/* The index of the first call from `from` on that has one of the labels, or else `call_count`. */
size_t bundle_find(const struct bundle_reader *reader, const struct bundle *bundle,
		   const bundle_search *search, size_t from);
int bundle_unpack(struct error *err, struct bundle_reader *reader, const struct bundle *bundle);
