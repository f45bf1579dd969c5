/* Follows where the trigger is, as processes map files, compile code, fork and end. */
#pragma once

#include "pt-record/recording/recorder_state.h"

/* Adds the trigger's addresses in the mapping. `image` is NULL if no file holds its code. */
int recorder_find_sites(struct error *err, struct recorder *recorder,
			const struct sideband_record *mapping, const struct embedded_image *image,
			offset_list *addresses);
/* Follows forks, execs and exits. */
int recorder_note_task(struct error *err, struct recorder *recorder,
		       const struct sideband_record *record);
/* Each exec puts the trigger at a new address. Now and then, this drops the sites of processes that
 * are gone. */
int recorder_forget_sites(struct error *err, struct recorder *recorder);
/* Lowers the semaphores that were raised. */
void recorder_disable_probes(struct recorder *recorder);
void recorder_free_trigger(struct recorder *recorder);
