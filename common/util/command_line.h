/* A traced program's command line as one text, quoted for a shell. Those of several processes are
 * joined by " & ".
 *
 * Servers such as nginx write a title over their arguments and fill the rest with NULs, which read
 * as empty arguments. So these count as padding: two or more empty arguments at the end, or one
 * after a lone word that has a blank in it. */
#pragma once

#include "common/util/buffer.h"

/* Appends arguments that are known to be real. None of them will be taken for padding. */
void command_line_from_words(struct buffer *line, const char *const *words, size_t count);
/* Appends what /proc/PID/cmdline held, without its padding. */
void command_line_from_proc(struct buffer *line, struct span arguments);
/* Appends a stored command line, without the padding that earlier releases left in it. */
void command_line_unpad(struct buffer *line, const char *stored);
