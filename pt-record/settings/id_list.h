/* Lists of processes, threads, CPUs or ports. */
#pragma once

#include "common/util/array.h"

typedef ARRAY(uint32_t) id_list;

static inline bool id_list_has(const id_list *ids, uint32_t wanted)
{
	ARRAY_EACH(id, ids) {
		if (*id == wanted)
			return true;
	}
	return false;
}
