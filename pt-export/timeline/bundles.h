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
#include "pt-export/timeline/spool.h"
#include "pt-export/timeline/steps.h"

#define BUNDLE_LABEL_LIMIT (1 << (SHORT_CODE_BITS - STEP_KIND_BITS))
/* A replay reads so many words of a store at a time, at most. No bundle has more. */
#define BUNDLE_READ_WORDS 16384

/* Its steps are short entries and exits. The first has no delay, and no exit has flags. */
struct bundle {
	uint64_t offset; /* in the store */
	uint32_t duration; /* from the first step to the last */
	uint32_t call_time; /* the part of that which is in its calls */
	uint32_t store;
	uint16_t word_count;
	uint16_t read_count; /* its words, and those after it that its thread will need next */
};

#define BUNDLE_WORDS (sizeof(struct bundle) / sizeof(uint32_t))

/* Each thread of pt-export fills its own. */
struct bundle_store {
	struct spool spool;
	bool may_have[BUNDLE_LABEL_LIMIT]; /* by label */
};

typedef ARRAY(struct bundle_store *) bundle_store_list;

/* Makes sure that there are `count`. */
int bundle_stores_provide(struct error *err, bundle_store_list *stores, size_t count);
void bundle_stores_free(bundle_store_list *stores);

/* The labels of the calls that a replay must not pass over. Zero it to start, and free it with
 * array_free. It stays empty if no bundle has any of them. */
typedef ARRAY(bool) bundle_search;

int bundle_search_add(struct error *err, bundle_search *search, const bundle_store_list *stores,
		      uint32_t label);
bool bundle_search_finds(const bundle_search *search, const uint32_t *words, size_t count);
