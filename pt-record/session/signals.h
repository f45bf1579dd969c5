/* The signals that steer a recording. The first SIGINT, SIGTERM or SIGHUP ends it in good order. A
 * second one ends the recorder, even though its output is not whole. */
#pragma once

#include "pt-record/system/child.h"

struct signals {
	int fd; /* readable when signals_read has work */
	struct child *child; /* gets the signals too */
	bool output_can_stall;
	bool wants_snapshot; /* SIGUSR2 has come */
	uint64_t first_time; /* of the first signal to end, or 0 */
	uint64_t give_up_time; /* or UINT64_MAX */
	int last; /* the latest signal to end */
};

int signals_catch(struct error *err, struct signals *signals, struct child *child);
void signals_read(struct signals *signals);
/* Reads pending signals. Returns true once the user no longer wants to wait for the output. */
bool signals_give_up(void *signals);
/* Ends the process by the latest signal. */
void signals_die(const struct signals *signals);
