/* Control groups: their folders, and the descriptors that perf_event_open takes. */
#pragma once

#include "common/util/error.h"
#include "pt-record/settings/settings.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* `name` is a cgroup's folder, or its path as /proc/PID/cgroup gives it. Returns the descriptor. */
int cgroup_open(struct error *err, const char *name);
/* Opens the perf_event cgroup of these processes, if it holds no other process except their
 * descendants. Otherwise returns -1. */
int cgroup_open_exclusive(const id_list *pids);
/* Whether a live process is no longer in that cgroup. */
bool cgroup_was_left(int cgroup, uint32_t pid);
/* The folder of the process's cgroup for a controller such as "cpu", to be freed; or NULL. */
char *cgroup_folder(uint32_t pid, const char *controller);
