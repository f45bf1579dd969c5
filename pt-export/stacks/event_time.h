/* The time of an event, held below the limit of what a timeline can store. */
#pragma once

#include "common/ptev/event_reader.h"

/* Viewers keep time in signed numbers. Only a made-up stream comes near this. */
#define TIME_LIMIT (UINT64_C(1) << 62)

static inline uint64_t batch_start(const struct batch *batch)
{
	return min_u64(batch->header.start_time, TIME_LIMIT - UINT32_MAX);
}

static inline uint64_t event_time(const struct batch *batch, size_t index)
{
	return batch_start(batch) + batch->events[index].time;
}
