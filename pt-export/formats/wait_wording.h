/* Threads and paths in the sentences about waits. */
#pragma once

#include "common/io/output.h"
#include "pt-export/waits/wait_index.h"

/* `thread 4250 "compactor"`, with its process if that is not `own_pid`. */
void describe_thread(struct buffer *text, const struct labels *labels, const struct waker *thread,
		     uint32_t own_pid);
/* "a timer"; NULL for a cause that ends no wait. */
const char *wait_source_name(uint32_t cause);
/* "woken by a timer", or by a thread. False, with nothing appended, if that is not known. */
bool describe_waker(struct buffer *text, const struct labels *labels, const struct waker *waker,
		    uint32_t own_pid);
/* "outer > inner", from the frame named `first_name` if it has one. The C runtime's start-up frames
 * are left out, and so are the outer ones that do not fit in `width`. */
void describe_path(struct buffer *text, const struct waiting_paths *paths, uint32_t path,
		   uint32_t first_name, size_t width);

/* Summed waits do not show at which moments the thread waited. */
#define RUNNING_OR_WAITING "running or briefly waiting"
/* Appends " on /var/log/x", or nothing if the text id `object` is 0. */
void describe_object(struct buffer *text, const struct labels *labels, uint32_t object);
