/* Ctrl-C reaches every process of a pipeline, and it asks pt-record for its snapshot. So a tool
 * that reads a pipe must outlive the first one. */
#pragma once

/* Only a tool's main function enables this: a fuzzer or a unit test keeps its own handling. */
void interrupt_enable_deferral(void);
/* Ignores the first SIGINT. The second one ends the tool. */
void interrupt_outlive_first(void);
