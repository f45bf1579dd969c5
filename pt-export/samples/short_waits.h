/* Shows the waits that the recorder summed, in place of time that was taken to be on the CPU.
 *
 * A sum says how long a thread waited between two times, but not when or where. So it is spread
 * evenly over the [unsampled] time between them, directly below the timed call or the thread's
 * outermost frames. A timed call has its own sum, and the thread's sums apply to the time outside
 * timed calls.
 *
 *     before   |aaaa........bbbb....|      a and b are samples, and dots [unsampled]
 *     after    |aaaa..wwwwwwbbbb.www|      a sum of 9 */
#pragma once

#include "pt-export/samples/estimate.h"

/* Uses up the thread's sums. The intervals were estimated from `all`. */
int short_waits_place(struct error *err, struct label_stacks *stacks, const observation_list *all,
		      struct observed_thread *thread, interval_list *intervals);
