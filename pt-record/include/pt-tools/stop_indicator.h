/* Lets a program ask for a snapshot. Include this anywhere, in C or C++, and call the indicator
 * when something worth seeing has just happened:
 *
 *     uint64_t start = __builtin_ia32_rdtsc();
 *
 *     handle(request);
 *     if (__builtin_ia32_rdtsc() - start > budget_in_ticks)
 *             magic_trace_stop_indicator(start, request_id);
 *
 * `pt-record --trigger .` then saves the trace that led up to the call, with both values. If the
 * first is a TSC value of the last 30 seconds, the work since then is the span that is explained.
 * Any other value, such as 0, starts no span. Without pt-record the call costs about a nanosecond.
 * The name is magic-trace's, so one build serves both tools. MIT licence. */
#ifndef PT_TOOLS_STOP_INDICATOR_H
#define PT_TOOLS_STOP_INDICATOR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Weak, so that every file may define it and no compiler can inline it or drop its arguments. */
void magic_trace_stop_indicator(uint64_t first, uint64_t second);

__attribute__((weak, noinline, used, visibility("default"))) void
magic_trace_stop_indicator(uint64_t first, uint64_t second)
{
	__asm__ volatile("" : : "r"(first), "r"(second) : "memory");
}

#ifdef __cplusplus
}
#endif

#endif
