/* Fills a wait index from the timeline. */
#pragma once

#include "pt-export/waits/wait_index.h"

/* Does nothing the second time. */
int wait_index_build(struct error *err, struct wait_index *index);
/* Fills in each `waker_path`, which takes another pass over the timeline. */
int wait_index_locate_wakers(struct error *err, struct wait_index *index);
