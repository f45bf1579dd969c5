/* pt-record's view of the table in which the traced threads keep their clocks in step. */
#pragma once

#include "common/util/error.h"
#include "pt-record/engines/valgrind/tool/clock_table.h"

int clocks_map(struct error *err, int fd, struct clock_table **ret);
/* The time, in nanoseconds, before which no thread will act any more. While all threads wait, it
 * goes on as real time does. 0 if `table` is NULL. */
uint64_t clocks_present(const struct clock_table *table);
/* The process has ended or is no longer traced, though it may have had no chance to say so. */
void clocks_forget_process(struct clock_table *table, uint32_t pid);
/* Lets the threads run freely. NULL is fine. */
void clocks_release(struct clock_table *table);
