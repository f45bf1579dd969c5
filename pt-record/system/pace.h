/* A rate limiter (a leaky bucket). Each costly action adds its `share` of time to a backlog, which
 * drains as time passes. Actions are refused while the backlog is too long. */
#pragma once

#include "common/util/base.h"

/* Zero it to start. */
struct pace {
	uint64_t spent_until;
};

static inline uint64_t pace_backlog(struct pace pace, uint64_t now)
{
	return max_u64(pace.spent_until, now) - now;
}

static inline void pace_spend(struct pace *pace, uint64_t now, uint64_t share)
{
	pace->spent_until = max_u64(pace->spent_until, now) + share;
}

/* Spends the share, unless the backlog is over `longest`. */
static inline bool pace_allows(struct pace *pace, uint64_t now, uint64_t share, uint64_t longest)
{
	if (pace_backlog(*pace, now) > longest)
		return false;
	pace_spend(pace, now, share);
	return true;
}
