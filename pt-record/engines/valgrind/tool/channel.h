/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The process's connection to pt-record. Once it is lost, nothing is sent and the program runs on.
 */
#pragma once

#include "pt-record/engines/valgrind/tool/tool.h"

void channel_open(void);
Bool channel_is_open(void);
/* Fills in the horizon, and the selected thread's ids. */
void channel_send(struct message *message, const void *payload, SizeT size);
/* These two need no selected thread. The second returns False if nobody is listening. */
void channel_send_clock_table(Int fd);
Bool channel_send_failure(const HChar *reason);
void channel_receive(struct mapping_reply *reply);

/* Each child gets a connection of its own, which is made before the fork. */
void channel_before_fork(void);
void channel_after_fork_in_parent(void);
void channel_after_fork_in_child(void);
/* The descriptor, or -1. */
Int channel_descriptor(void);
