/* Samples without the program's data, in a compact form that exists only in the recorder's memory.
 *
 * An unwinder needs only those words of a stack that point into code (return addresses) or into the
 * stack itself (saved frame and stack pointers). Packing keeps these and drops all others, which
 * are zeros in the recording. Registers are treated alike. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/settings/settings.h"
#include "pt-record/sideband/processes.h"

/* The general-purpose registers, with the stack and instruction pointers. */
#define SAMPLE_USER_REGISTERS \
	(((UINT64_C(2) << PERF_REG_X86_IP) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8)

/* What the samples of one CAPTURE_SAMPLES item share. */
struct sample_kind {
	uint32_t cause; /* enum sample_cause */
	uint64_t period;
	struct sample_layout layout;
	/* Keep R14 if it points into Go's heap, since it identifies the goroutine. */
	bool keeps_goroutine;
	bool knows_goroutine; /* the call chain has a second user part: see common/perf/sample.h */
};

/* It is followed by the call chain, the registers, the kept words, the offset of each word, and
 * at its very end the ids of the images that all these point into. */
struct packed_sample {
	uint64_t sequence, time, ip;
	uint64_t period, sample_type, register_mask;
	uint32_t size; /* with all that follows; a multiple of 8 */
	uint32_t pid, tid, cpu;
	uint16_t cause, misc, register_abi;
	uint16_t chain_length, register_count, word_count;
	uint16_t stack_size, stack_room, image_count;
	bool has_own_period; /* see samples_have_own_periods */
};

/* The call chain, the registers and the kept words, as one array. */
static inline const uint64_t *packed_sample_values(const struct packed_sample *sample)
{
	return (const uint64_t *)(sample + 1);
}

static inline size_t packed_sample_value_count(const struct packed_sample *sample)
{
	return (size_t)sample->chain_length + sample->register_count + sample->word_count;
}

static inline const uint32_t *packed_sample_images(const struct packed_sample *sample)
{
	return (const uint32_t *)((const uint8_t *)sample + sample->size) - sample->image_count;
}

/* Appends the sample. `process` says which addresses are code, and may be NULL. */
void packed_sample_append(struct buffer *packed, struct sample_kind kind,
			  const struct sample *sample, struct process *process, uint64_t sequence);

/* Where the thread was in user space, or 0. */
uint64_t packed_sample_user_ip(const struct packed_sample *sample);
/* Sets the images of the only sample in the buffer. */
void packed_sample_set_images(struct buffer *packed, const id_list *images);

/* Steps through a buffer of packed samples. Start with NULL. */
static inline struct packed_sample *packed_sample_next(const struct buffer *packed,
						       const struct packed_sample *previous)
{
	size_t at =
		previous ? (size_t)((const uint8_t *)previous - packed->data) + previous->size : 0;

	return at < packed->size ? (struct packed_sample *)(packed->data + at) : NULL;
}

/* Makes the id of each of their images a key of `ret`. */
int packed_samples_list_images(struct error *err, const struct buffer *packed, struct map *ret);
/* Gives `take` the samples as CAPTURE_SAMPLES items, sorted by kind and time. */
int packed_samples_expand(struct error *err, struct span packed,
			  int (*take)(struct error *err, void *context,
				      const struct capture_item *item),
			  void *context);
