/* The facts of the recording that this process makes, which the writer stores as they change.
 *
 * A loss is found wherever a notice is printed, on any thread. So the ledger is the process's own,
 * as standard error is. Its size is fixed, and nothing here can fail. */
#pragma once

#include "common/ptrec/facts.h"
#include "common/util/buffer.h"

/* For a fact that is no loss. */
void ledger_set(enum fact_kind kind, uint64_t value);
/* Adds a loss that lies within those times. A count of 0 adds nothing. */
void ledger_lose_between(enum fact_kind kind, uint64_t count, uint64_t from, uint64_t to);
/* Likewise, for one that has no known time or that lasts throughout. */
void ledger_lose(enum fact_kind kind, uint64_t count);
/* Raises the count of that kind of loss to `total`, if it is less. What is added has no known
 * time. */
void ledger_lose_in_all(enum fact_kind kind, uint64_t total);
uint64_t ledger_total(enum fact_kind kind);

/* Appends all facts if they have changed since `*version`, which starts at 0 and is updated. */
void ledger_copy_if_changed(uint64_t *version, struct buffer *ret);
