#include "common/perf_data/index.h"

void perf_index_deinit(struct perf_index *index)
{
	perf_files_deinit(&index->files);
	buffer_free(&index->command);
	perf_events_deinit(&index->events);
	map_free(&index->cpu_of_id);
	array_free(&index->images);
	array_free(&index->sideband);
	array_free(&index->samples);
	array_free(&index->deferred_chains);
	map_free(&index->deferred_numbers);
	kernel_names_deinit(&index->kernel_names);
	array_free(&index->tracepoints);
	array_free(&index->aux);
	map_free(&index->losses);
}

struct sideband_record perf_sideband_at(const struct perf_sideband_entry *entry)
{
	struct cursor bytes = cursor_over(entry->record);
	struct sideband_record record = { 0 };

	sideband_next(&bytes, entry->sample_type, &record);
	record.time = entry->time;
	return record;
}

struct sample perf_sample_at(const struct perf_index *index, const struct perf_sample_entry *entry)
{
	struct cursor record = cursor_over((struct span){ entry->record, entry->size });
	struct sample_layout layout = sample_layout_of(&index->events.all.items[entry->taker].attr);
	struct sample sample = { 0 };

	sample_next(&record, &layout, &sample);
	return sample;
}
