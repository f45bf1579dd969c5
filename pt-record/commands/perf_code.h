/* Finds on this host the code and names that a perf.data refers to, and writes them into a
 * recording. For samples alone, that is only the files and kernel symbols that they point into. */
#pragma once

#include "common/ptrec/image_index.h"
#include "common/store/store.h"
#include "pt-record/recording/kernel_functions.h"
#include "pt-record/settings/embedding.h"

/* Set `out`, `symfs` and `embedding`, and zero the rest. */
struct perf_code {
	struct output *out;
	const char *symfs;
	enum embedding embedding;

	struct store store; /* the caller opens it if code is to go there */
	bool has_only_samples;
	unsigned missing_count;
	struct intern listed_paths, seen_files;
	ARRAY(struct build_id) listed_ids; /* by the number in listed_paths */
	struct image_index images;
	ARRAY(struct mapped_image) mappings; /* of any process, at any time */
	struct map sampled_pages, embedded; /* sets of pages and of image ids */
	struct map jit_files_read; /* by pid: a mask of attachment kinds */
	struct kernel_functions kernel_functions;
};

/* Call this for each image without parts, which is how a perf.data lists a build id. */
int perf_code_note_build_id(struct error *err, struct perf_code *code,
			    const struct capture_image *image);
/* Call each of these before writing the mapping, or the packed samples, to the recording. */
int perf_code_take_mapping(struct error *err, struct perf_code *code,
			   const struct sideband_record *record);
int perf_code_take_samples(struct error *err, struct perf_code *code, const struct buffer *samples);
int perf_code_take_attachment(struct error *err, struct perf_code *code,
			      const struct capture_item *item);
void perf_code_free(struct perf_code *code);
