/* The ring that holds the latest samples, wake-ups and notes, and overwrites the oldest.
 *
 * It is in the recorder's memory, and not the kernel's, because the kernel gives each sample the
 * full room of its stack copy: two seconds would lock 64 MiB for each CPU. Packed, they take 1
 * MiB. */
#pragma once

#include "pt-record/recording/packed_samples.h"
#include "pt-record/sideband/waits.h"

struct sample_block {
	struct buffer packed;
	uint64_t last_time;
};

typedef ARRAY(struct capture_wakeup) wakeup_list;
typedef ARRAY(struct capture_note) note_list;

struct sample_ring {
	size_t size_limit; /* or 0, for as much as `window` needs */
	size_t largest_size; /* a hard limit, whatever `window` needs */
	uint64_t window;

	struct waits waits;
	ARRAY(struct sample_block) blocks; /* the oldest is first */
	size_t size;
	uint64_t sequence; /* of the latest sample */
	uint64_t overwritten_until;
	struct map old_stacks; /* by tid: a copy of its last switch sample that was overwritten */
	wakeup_list wakeups;
	note_list notes;
	uint64_t overwritten_wakeups, overwritten_notes;
};

/* How far a ring has been written. */
struct sample_position {
	uint64_t time, sequence, wakeups, notes;
};

/* A copy of the ring from `from` on. A thread that was waiting then gets a switch and a stack at
 * that time, because its own are older. */
struct sample_copy {
	uint64_t from;
	struct sample_position end;
	struct buffer packed, opening_stacks;
	struct record_list opening_switches;
	wakeup_list wakeups;
	note_list notes;
};

void sample_ring_init(struct sample_ring *ring, uint64_t window, size_t size_limit);
int sample_ring_note(struct error *err, struct sample_ring *ring,
		     const struct sideband_record *record);
/* Copies the sample, and gives the copy its sequence. */
int sample_ring_add(struct error *err, struct sample_ring *ring,
		    const struct packed_sample *sample);
int sample_ring_add_wakeup(struct error *err, struct sample_ring *ring,
			   const struct capture_wakeup *wakeup);
int sample_ring_add_note(struct error *err, struct sample_ring *ring,
			 const struct capture_note *note);
/* Promises that no copy will begin before `time`. */
int sample_ring_forget(struct error *err, struct sample_ring *ring, uint64_t time);
/* As packed_samples_list_images. */
int sample_ring_list_images(struct error *err, const struct sample_ring *ring, struct map *ret);
/* `from` is moved up to what the ring still holds. */
int sample_ring_copy(struct error *err, const struct sample_ring *ring, uint64_t from, uint64_t now,
		     struct sample_copy *ret);
/* Moves everything to `ret`, for a recording that keeps it all. */
int sample_ring_take(struct error *err, struct sample_ring *ring, struct sample_copy *ret);
void sample_ring_free(struct sample_ring *ring);

/* Removes what an earlier copy has too. */
void sample_copy_drop_until(struct sample_copy *copy, struct sample_position written);
int sample_copy_list_images(struct error *err, const struct sample_copy *copy, struct map *ret);
void sample_copy_free(struct sample_copy *copy);
