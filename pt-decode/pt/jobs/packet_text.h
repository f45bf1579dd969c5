/* --packets: one row for each packet, in the columns of the text form. */
#pragma once

#include "pt-decode/pt/jobs/job.h"

/* Fills job->result.text. */
int packet_text_write(struct error *err, const struct settings *settings, struct job *job);
