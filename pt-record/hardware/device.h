/* The kernel's intel_pt device: what the CPU can do, and a configuration that it accepts. */
#pragma once

#include "common/capture.h"
#include "pt-record/settings.h"

struct pt_device {
	uint32_t type; /* for perf_event_attr */
};

bool pt_device_exists(void);
/* Fails with the reason why there is no device, and the remedy. */
int pt_device_open(struct error *err, struct pt_device *ret);
/* A file under caps/; 0 if the kernel is too old to have it. */
uint64_t pt_device_capability(const char *name);
/* Checks every term against the CPU, because the kernel only says EINVAL. */
int pt_device_choose_config(struct error *err, const struct settings *settings, uint64_t *ret);
/* Fills in the CPU's model and clock ratios. */
void pt_device_describe(struct capture_info *info);
