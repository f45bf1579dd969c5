#include "pt-record/engines/pt/ring_size.h"

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/memory_limit.h"

/* Bytes of trace in a millisecond of busy code. The first is that of a trace from a Skylake CPU;
 * cycle counts are taken to triple it. */
#define BYTES_PER_MS (140 * KIB)
#define BYTES_PER_MS_WITH_CYCLES (3 * BYTES_PER_MS)
/* A slow call is longer than the threshold, and the trace runs on until the ring is stopped. */
#define CALL_MARGIN 2
#define SMALLEST_CHOSEN_RING (128 * KIB)
#define LARGEST_CHOSEN_RING (256 * MIB)
/* The rings take at most 1/N of the memory, and a snapshot as much again. */
#define MEMORY_DIVISOR 32
#define SMALLEST_FULL_RING (8 * KIB)

static uint64_t time_held(const struct engine_context *context, size_t size)
{
	bool has_cycles = context->info->pt_config & PT_CONFIG_CYC;

	return size * NS_PER_MS / (has_cycles ? BYTES_PER_MS_WITH_CYCLES : BYTES_PER_MS);
}

static bool follows_threshold(const struct engine_context *context)
{
	return context->settings->slower_than && context->rings_overwrite &&
	       !context->settings->ring_size;
}

size_t ring_size_wanted(const struct engine_context *context, size_t ring_count)
{
	uint64_t limit = min_u64(memory_limit() / MEMORY_DIVISOR / ring_count,
				 pt_device_capability(SCATTERED_RINGS) ? LARGEST_CHOSEN_RING
								       : LARGEST_CONTIGUOUS_RING);
	size_t size = context->settings->ring_size ?: DEFAULT_RING_SIZE;

	while (!context->settings->ring_size && size > limit && size > SMALLEST_CHOSEN_RING)
		size /= 2;
	while (follows_threshold(context) && 2 * size <= limit &&
	       time_held(context, size) / CALL_MARGIN < context->settings->slower_than)
		size *= 2;
	return context->rings_overwrite ? size : max_u64(size, SMALLEST_FULL_RING);
}

void ring_size_report(const struct engine_context *context, size_t wanted, size_t chosen)
{
	if (chosen < wanted)
		notice("the locked-memory limit allows rings of only %s; for more, raise ulimit -l or run as root",
		       format_size(chosen).text);
	if (follows_threshold(context))
		notice("each ring has %s, for about %s of busy code%s", format_size(chosen).text,
		       format_duration(time_held(context, chosen)).text,
		       time_held(context, chosen) < context->settings->slower_than
			       ? ", which is less than --slower-than"
			       : "");
}
