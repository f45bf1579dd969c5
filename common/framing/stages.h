/* Where a span was, if it did not simply run on one thread from end to end. Both file formats store
 * these values. A span's stages follow each other and add up to its duration. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum stage_kind {
	STAGE_SERVED = 1, /* its thread ran it, or waited on its behalf */
	/* Waiting unread in a socket. The thread is the one that read it in the end. */
	STAGE_SOCKET,
	STAGE_QUEUE, /* between two threads. The thread is the one that took it */
	STAGE_LOOP, /* on a thread that had other spans too, and may have worked for those */
	STAGE_ASIDE, /* its thread went on with other work, or was idle */
	STAGE_UPSTREAM, /* waiting for another server's answer */
	/* Before the span's start: from the first part of a request until its last arrived. Every
	 * request has one, which names the socket that it came in on. */
	STAGE_CLIENT,
	STAGE_KIND_COUNT,
	/* Added to a kind. */
	STAGE_INFERRED = 0x100,
	/* A worker's stage may begin with the end of a job that is not a span. With MAY_FOLLOW,
	 * nothing was seen of the worker just before it took the span up. With FOLLOWS, it had been
	 * woken for such a job. */
	STAGE_MAY_FOLLOW_JOB = 0x200,
	STAGE_FOLLOWS_JOB = 0x400,
	/* Its thread had no other span, but is an event loop, which runs timers too. */
	STAGE_ON_LOOP = 0x800,
	/* The exchange fills the request's time, but does not begin and end with it. */
	STAGE_FITS_LOOSELY = 0x1000,
	/* Of the client's stage: what it sent has the size of one of HTTP/2's control frames. */
	STAGE_LIKE_CONTROL_FRAME = 0x2000,
};

/* The upper 16 bits of a worker's stage hold a gap in microseconds: from when the worker last
 * touched a span until it took this span up. A call that the worker was seen in during that gap
 * does not belong to this span. */
#define STAGE_GAP_SHIFT 16

static inline uint32_t stage_gap_bits(uint64_t nanoseconds)
{
	return (uint32_t)(nanoseconds / 1000 < UINT16_MAX ? nanoseconds / 1000 : UINT16_MAX)
	       << STAGE_GAP_SHIFT;
}

static inline uint64_t stage_gap(uint32_t kind_and_flags)
{
	return (uint64_t)(kind_and_flags >> STAGE_GAP_SHIFT) * 1000;
}

static inline enum stage_kind stage_kind_of(uint32_t kind_and_flags)
{
	return kind_and_flags & 0xff;
}

static inline const char *stage_kind_name(uint32_t kind)
{
	static const char *const names[] = { "unknown", "served", "socket",   "queue",
					     "loop",	"aside",  "upstream", "client" };

	return names[kind < STAGE_KIND_COUNT ? kind : 0];
}
