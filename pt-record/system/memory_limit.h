/* The memory that the recorder's buffers are a share of. */
#pragma once

#include "common/util/base.h"

/* The machine's memory, or the limit of our cgroup if that is less. Inside the target's container,
 * passing that limit can get the target killed. */
uint64_t memory_limit(void);
