/* Closes descriptors on other threads, because closing that of a uprobe takes tens of
 * milliseconds. */
#pragma once

#include <pthread.h>

#include "common/util/array.h"

typedef ARRAY(int) descriptor_list;

/* A zeroed one is idle. */
struct closer {
	descriptor_list waiting;
	ARRAY(pthread_t) threads;
};

/* Takes over the descriptors, which are closed after the next closer_run. */
void closer_add(struct closer *closer, descriptor_list *descriptors);
void closer_run(struct closer *closer);
/* Waits until all are closed. */
void closer_finish(struct closer *closer);
