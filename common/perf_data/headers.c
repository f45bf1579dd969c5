#include "common/perf_data/headers.h"

#include "common/perf_data/format.h"
#include "common/perf_data/wakeups.h"

/* "GenuineIntel,6,85,4", or with dashes and hexadecimal digits in some versions. */
static void read_cpu(struct capture_info *info, const char *text)
{
	uint64_t *const fields[] = { &info->cpu_family, &info->cpu_model, &info->cpu_stepping };
	char *rest = (char *)text + strlen("GenuineIntel");

	if (!starts_with(text, "GenuineIntel"))
		return;
	for (size_t i = 0; i < COUNT_OF(fields) && *rest; i++)
		*fields[i] = strtoull(rest + 1, &rest, *rest == '-' && i ? 16 : 10);
}

int perf_read_build_ids(struct error *err, struct perf_index *index, struct cursor *records)
{
	struct perf_event_header header;
	struct perf_build_id entry;

	while (cursor_read(records, &header, sizeof(header))) {
		struct cursor body =
			cursor_over(cursor_span(records, (uint64_t)header.size - sizeof(header)));
		struct capture_image image = { .id = (uint32_t)index->images.count + 1 };

		cursor_read(&body, &entry, sizeof(entry));
		image.path = cursor_string(&body);
		image.build_id.size =
			header.misc & PERF_BUILD_ID_HAS_SIZE ? min_u64(entry.size, 20) : 20;
		memcpy(image.build_id.bytes, entry.bytes, image.build_id.size);
		if (!body.overrun && ARRAY_PUSH(err, &index->images, image) < 0)
			return -1;
	}
	return 0;
}

int perf_read_feature(struct error *err, struct perf_index *index, uint64_t feature,
		      struct cursor *body)
{
	switch (feature) {
	case PERF_FEATURE_TRACING_DATA:
		perf_read_tracing_data(index, *body);
		return 0;
	case PERF_FEATURE_BUILD_ID:
		return perf_read_build_ids(err, index, body);
	case PERF_FEATURE_HOSTNAME:
		index->info.host = perf_read_string(body);
		return 0;
	case PERF_FEATURE_OS_RELEASE:
		index->info.kernel = perf_read_string(body);
		return 0;
	case PERF_FEATURE_ARCHITECTURE:
		index->info.architecture = perf_read_string(body);
		return 0;
	case PERF_FEATURE_EVENT_NAMES:
		perf_events_read_names(&index->events, body);
		return 0;
	case PERF_FEATURE_FOLDER:
		index->has_thread_files = cursor_u64(body) != 0;
		return 0;
	case PERF_FEATURE_CPUID:
		read_cpu(&index->info, perf_read_string(body));
		return 0;
	case PERF_FEATURE_COMMAND_LINE:
		for (uint32_t left = cursor_u32(body); left && cursor_left(body); left--)
			buffer_printf(&index->command, "%s%s", perf_read_string(body),
				      left > 1 ? " " : "");
		return buffer_check(err, &index->command);
	default:
		return 0;
	}
}

void perf_read_pt_info(struct perf_index *index, struct cursor *body)
{
	struct capture_info *info = &index->info;
	uint64_t words[PT_INFO_WORDS];

	if ((uint32_t)cursor_u64(body) != PERF_AUXTRACE_INTEL_PT) {
		index->has_other_aux = true;
		return;
	}
	/* Older files stop early, which leaves zeros. */
	for (size_t i = 0; i < PT_INFO_WORDS; i++)
		words[i] = cursor_u64(body);
	index->has_pt_info = true;
	index->pt_type = (uint32_t)words[PT_INFO_PMU_TYPE];
	if (words[PT_INFO_HAS_TIME_ZERO] && words[PT_INFO_TIME_SHIFT] < 64 &&
	    words[PT_INFO_TIME_MULT] <= UINT32_MAX)
		info->tsc =
			(struct tsc_conversion){ words[PT_INFO_TIME_ZERO], words[PT_INFO_TIME_MULT],
						 words[PT_INFO_TIME_SHIFT] };
	info->ring_size = words[PT_INFO_SNAPSHOT_MODE] != 0;
	info->per_cpu = words[PT_INFO_PER_CPU] != 0;
	info->tsc_ctc_numerator = words[PT_INFO_TSC_CTC_NUMERATOR];
	info->tsc_ctc_denominator = words[PT_INFO_TSC_CTC_DENOMINATOR];
	info->nominal_ratio = words[PT_INFO_NOMINAL_RATIO];
	if (words[PT_INFO_FILTER_LENGTH])
		info->filter = cursor_string(body);
}
