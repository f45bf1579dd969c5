/* The waits that the filters leave. Their wakers come from the whole recording all the same. */
#pragma once

#include "pt-export/waits/wait_index.h"

typedef ARRAY(const struct wait *) wait_list;

/* Builds the index for `timeline`'s unfiltered source, and lists the waits of which `timeline` has
 * a part, by track and then by time. */
int waits_select(struct error *err, struct wait_index *index, struct timeline *timeline,
		 wait_list *ret);
