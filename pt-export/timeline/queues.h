/* Nothing marks the moment at which a worker takes a span from its queue. The recorder knows only
 * that it was after the worker's last span. If the worker did a job in between that is no span, its
 * calls tell when that ended, and the time until then becomes a stage in the queue.
 *
 *     span              |--- queue ---|- served -|
 *     worker    |------ compact ------|- handle -|
 */
#pragma once

#include "pt-export/timeline/timeline.h"

/* Adds the queue stages to the spans of an unfiltered timeline. */
int queues_split_off(struct error *err, struct timeline *timeline);
