/* The kernel's intel_pt device: what the CPU can do, and a configuration that it accepts. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/settings/settings.h"

bool pt_device_exists(void);
/* The type for perf_event_attr. Fails with the reason why there is no device, and the remedy.
 * `hardware_option` is one that rules the software engine out, or NULL. */
int pt_device_type(struct error *err, const char *hardware_option, uint32_t *ret);
/* Whether a breakpoint can pause the trace in the kernel. */
bool pt_device_can_pause(uint32_t type);
/* Appends all that the driver says of the CPU, as NAME=VALUE words. */
void pt_device_list_capabilities(struct buffer *text);
/* The value of a file under caps/; 0 if the kernel is too old to have it. */
uint64_t pt_device_capability(const char *name);
/* Checks every term against the CPU, because the kernel only says EINVAL. */
int pt_device_choose_config(struct error *err, const struct settings *settings, uint64_t *ret);
/* Fills in the CPU's model and clock ratios. */
void pt_device_describe(struct capture_info *info);
