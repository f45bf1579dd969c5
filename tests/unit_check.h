/* Checks for the programs under tests/unit/. A failed one ends the program. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                        \
	do {                                                                                    \
		if (!(condition)) {                                                             \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
			exit(1);                                                                \
		}                                                                               \
	} while (0)

#define CHECK_EQUAL(got, wanted)                                                                 \
	do {                                                                                     \
		uint64_t got_ = (uint64_t)(got), wanted_ = (uint64_t)(wanted);                   \
		if (got_ != wanted_) {                                                           \
			fprintf(stderr, "%s:%d: %s is %" PRIu64 ", not %" PRIu64 "\n", __FILE__, \
				__LINE__, #got, got_, wanted_);                                  \
			exit(1);                                                                 \
		}                                                                                \
	} while (0)

#define SKIP(reason)                             \
	do {                                     \
		fprintf(stderr, "%s", (reason)); \
		exit(77);                        \
	} while (0)
