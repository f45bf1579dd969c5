#include "pt-record/recording/needed_code.h"

#include "pt-record/recording/sideband_output.h"
#include "pt-record/system/clock.h"

#define ATTACHMENT_PIECE_SIZE (16 * MIB)
#define RELEASE_INTERVAL NS_PER_SECOND
#define PAGE_MASK (-UINT64_C(4096))

static bool has_only_samples(const struct recorder *recorder)
{
	return capture_has_only_samples(&recorder->info);
}

static int store_image(struct error *err, struct recorder *recorder, uint32_t id)
{
	return images_store(err, &recorder->images, recorder->writer, id);
}

int recorder_store_image_at(struct error *err, struct recorder *recorder, uint32_t pid,
			    uint64_t address)
{
	const struct process_mapping *mapping =
		process_mapping_at(processes_find(&recorder->processes, pid), address);

	return mapping ? store_image(err, recorder, mapping->image) : 0;
}

/* The item is written at once, so it comes before any snapshots that are held back. */
int recorder_switch_off(struct error *err, struct recorder *recorder, uint32_t pid,
			uint64_t address, struct capture_switch_off function)
{
	const struct process_mapping *mapping =
		process_mapping_at(processes_find(&recorder->processes, pid), address);
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	char *symbol = strdup(function.symbol);

	if (!symbol)
		return error_memory(err);
	function.image = mapping ? mapping->image : 0;
	function.symbol = symbol;
	if (write_batch_add(err, &batch,
			    (struct batch_item){ { CAPTURE_SWITCH_OFF, .switch_off = function },
						 .owned = symbol }) < 0)
		return -1;
	return writer_submit(err, recorder->writer, &batch);
}

/* ---- Processes */

bool recorder_wants_code(const struct recorder *recorder, uint32_t pid)
{
	return !recorder->info.is_cpu_wide || deferred_code_is_stored(&recorder->deferred, pid);
}

int recorder_need_code_of(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return recorder_wants_code(recorder, pid)
		       ? 0
		       : deferred_code_store(err, &recorder->deferred, pid);
}

/* With snapshots, what has run is known only when one is taken. */
static int note_running(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return recorder->mode->rings_overwrite ? 0 : recorder_need_code_of(err, recorder, pid);
}

int recorder_follow_code(struct error *err, struct recorder *recorder,
			 const struct sideband_record *record)
{
	if (record->type == PERF_RECORD_EXIT && record->pid == record->tid)
		jit_files_note_exit(&recorder->jit_files, record->pid);
	if (recorder->info.is_cpu_wide && deferred_code_note(err, &recorder->deferred, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_SWITCH)
		return note_running(err, recorder, record->pid);
	return processes_apply(err, &recorder->processes, record, recorder->sequence);
}

/* ---- Mappings */

int recorder_note_image(struct error *err, struct recorder *recorder,
			const struct sideband_record *record, const struct embedded_image *image)
{
	struct process_mapping *mapping = process_mapping_at(
		processes_find(&recorder->processes, record->pid), record->mmap.start);
	uint32_t id = image->identity.id;

	if (mapping)
		mapping->image = id;
	/* Hits and timed calls are named by the trigger's file. */
	if (has_only_samples(recorder))
		return image->sites.count && site_was_named(image->sites.items)
			       ? store_image(err, recorder, id)
			       : 0;
	return recorder->info.is_cpu_wide
		       ? deferred_code_note_mapping(err, &recorder->deferred, record->pid, id)
		       : store_image(err, recorder, id);
}

/* ---- Code that no file holds */

/* Stores each file that would reach the address if it were mapped whole. The decoder compares a
 * copy of memory with those files, in case the copy is one's text. */
static int store_images_around(struct error *err, struct recorder *recorder, uint32_t pid,
			       uint64_t address)
{
	struct code_ranges code = process_code_ranges(processes_find(&recorder->processes, pid));

	for (size_t i = 0; i < code.count; i++) {
		const struct process_mapping *mapping = code.ranges[i].mapping;
		const struct embedded_image *image = images_get(&recorder->images, mapping->image);

		if (image && address - (mapping->start - mapping->offset) < image->identity.size &&
		    store_image(err, recorder, mapping->image) < 0)
			return -1;
	}
	return 0;
}

int recorder_memory(struct error *err, struct recorder *recorder, uint32_t pid, uint64_t time,
		    uint64_t address, struct span code)
{
	struct capture_item item = { CAPTURE_MEMORY, .memory = { pid, time, .address = address } };
	struct buffer bytes = { 0 };

	if (recorder_write_sideband(err, recorder) < 0 ||
	    (has_only_samples(recorder) && store_images_around(err, recorder, pid, address) < 0))
		return -1;
	buffer_append(&bytes, code.data, code.size);
	return writer_submit_bytes(err, recorder->writer, item, &bytes);
}

int recorder_expect_jit_names(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return jit_files_expect_map(err, &recorder->jit_files, pid);
}

int recorder_read_jit_names(struct error *err, struct recorder *recorder, uint64_t time)
{
	jit_sites_check(&recorder->trigger.jit, time);
	return jit_files_read(err, &recorder->jit_files, recorder->writer, time);
}

/* ---- The kernel's symbols */

int recorder_kernel_symbols(struct error *err, struct recorder *recorder, struct span kallsyms)
{
	struct capture_item item = { CAPTURE_ATTACHMENT,
				     .attachment = { ATTACHMENT_KALLSYMS, .pid = UNKNOWN_ID } };

	for (size_t at = 0; at < kallsyms.size; at += ATTACHMENT_PIECE_SIZE) {
		struct buffer piece = { 0 };

		buffer_append(&piece, kallsyms.data + at,
			      min_u64(kallsyms.size - at, ATTACHMENT_PIECE_SIZE));
		if (writer_submit_bytes(err, recorder->writer, item, &piece) < 0)
			return -1;
	}
	return 0;
}

int recorder_offer_kernel_symbols(struct error *err, struct recorder *recorder,
				  struct span kallsyms)
{
	return kernel_functions_load(err, &recorder->kernel_functions, kallsyms);
}

/* ---- Samples */

/* Keeps the time of the first sample since the memory was mapped. */
static int note_sighting(struct error *err, struct map *sightings, uint64_t address,
			 const struct process_mapping *mapping, uint64_t time)
{
	uint64_t known = map_get(sightings, address);

	return known && known >= mapping->origin.time ? 0
						      : map_put(err, sightings, address, time ?: 1);
}

int recorder_note_sampled_code(struct error *err, struct recorder *recorder, struct buffer *sample)
{
	const struct packed_sample *packed = packed_sample_next(sample, NULL);
	struct process *process = processes_find(&recorder->processes, packed->pid);
	struct code_ranges code = process_code_ranges(process);
	uint64_t ip = packed_sample_user_ip(packed);
	size_t count = packed_sample_value_count(packed);
	AUTO(array_free) id_list images = { 0 };

	if (note_running(err, recorder, packed->pid) < 0)
		return -1;
	for (size_t i = 0; !capture_has_packets(&recorder->info) && i <= count; i++) {
		uint64_t value = i < count ? packed_sample_values(packed)[i] : ip;
		struct process_mapping *mapping = code_ranges_find(&code, value);
		int result = 0;

		if (!mapping || id_list_has(&images, mapping->image))
			continue;
		mapping->has_run |= value == ip;
		images_touch(&recorder->images, mapping->image);
		if (mapping->image)
			result = ARRAY_PUSH(err, &images, mapping->image);
		else if (value == ip)
			result = note_sighting(err, &process->generated.executed, ip & PAGE_MASK,
					       mapping, packed->time);
		else
			result = note_sighting(err, &process->generated.on_stacks, value, mapping,
					       packed->time);
		if (result < 0)
			return -1;
	}
	packed_sample_set_images(sample, &images);
	return buffer_check(err, sample);
}

int recorder_store_sampled_code(struct error *err, struct recorder *recorder,
				const struct buffer *samples)
{
	AUTO(buffer_free) struct buffer kallsyms = { 0 };
	AUTO(map_free) struct map images = { 0 };

	if (packed_samples_list_images(err, samples, &images) < 0)
		return -1;
	MAP_EACH(slot, &images) {
		if (store_image(err, recorder, (uint32_t)slot->key) < 0)
			return -1;
	}
	kernel_functions_pick(&recorder->kernel_functions, samples, &kallsyms);
	return buffer_check(err, &kallsyms) < 0
		       ? -1
		       : recorder_kernel_symbols(err, recorder, buffer_span(&kallsyms));
}

/* ---- Releasing images */

static int list_mapped_images(struct error *err, const struct recorder *recorder, struct map *ret)
{
	MAP_EACH(slot, &recorder->processes.by_pid) {
		struct code_ranges code = process_code_ranges((struct process *)slot->value);

		for (size_t i = 0; i < code.count; i++) {
			if (map_put(err, ret, code.ranges[i].mapping->image, 1) < 0)
				return -1;
		}
	}
	return deferred_code_list_images(err, &recorder->deferred, ret);
}

int recorder_release_images(struct error *err, struct recorder *recorder)
{
	AUTO(map_free) struct map needed = { 0 };
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (now < recorder->next_release)
		return 0;
	recorder->next_release = now + RELEASE_INTERVAL;
	if (list_mapped_images(err, recorder, &needed) < 0)
		return -1;
	if (!images_has_unneeded(&recorder->images, &needed))
		return 0;
	if (sample_ring_list_images(err, &recorder->samples, &needed) < 0 ||
	    sample_copy_list_images(err, &recorder->baseline.samples, &needed) < 0 ||
	    sample_copy_list_images(err, &recorder->fault.samples, &needed) < 0 ||
	    held_snapshots_list_images(err, &recorder->held, &needed) < 0)
		return -1;
	return images_release(err, &recorder->images, &needed);
}
