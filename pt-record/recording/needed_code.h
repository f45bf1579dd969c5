/* Decides which code and names a recording needs, and stores them ahead of what uses them.
 *
 *   a trace of the target     every file that it maps, at once
 *   a trace of whole CPUs     the files of each process that has run
 *   samples alone             the files and kernel symbols that the written samples point into */
#pragma once

#include "pt-record/recording/recorder_state.h"

/* Call this for each sideband record. */
int recorder_follow_code(struct error *err, struct recorder *recorder,
			 const struct sideband_record *record);
/* For each mapping of a file, after its sideband record. */
int recorder_note_image(struct error *err, struct recorder *recorder,
			const struct sideband_record *record, const struct embedded_image *image);
/* In a recording of whole CPUs, stores the files that the process maps, from now on too. */
int recorder_need_code_of(struct error *err, struct recorder *recorder, uint32_t pid);
/* Notes the code that the only sample in the buffer points into, and gives that sample the ids of
 * its images. */
int recorder_note_sampled_code(struct error *err, struct recorder *recorder, struct buffer *sample);
/* Stores the images and kernel symbols that the samples need. */
int recorder_store_sampled_code(struct error *err, struct recorder *recorder,
				const struct buffer *samples);
/* Stores the image that is mapped at the address, if there is one. */
int recorder_store_image_at(struct error *err, struct recorder *recorder, uint32_t pid,
			    uint64_t address);
/* Now and then, releases the images that nothing can need any more. */
int recorder_release_images(struct error *err, struct recorder *recorder);
