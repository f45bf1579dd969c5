#include "pt-record/system/ledger.h"

#include <pthread.h>

#include "pt-record/system/clock.h"

#define STRETCH_LIMIT 16
/* Losses of one kind that are closer together than this are one stretch. */
#define LONGEST_LULL (10 * NS_PER_MS)

struct account {
	struct capture_fact stretches[STRETCH_LIMIT];
	size_t count;
};

static struct {
	pthread_mutex_t lock;
	uint64_t version;
	uint64_t outcome[LOSS_FIRST];
	struct account losses[LOSS_END - LOSS_FIRST];
} ledger = { .lock = PTHREAD_MUTEX_INITIALIZER };

void ledger_set(enum fact_kind kind, uint64_t value)
{
	pthread_mutex_lock(&ledger.lock);
	ledger.version += ledger.outcome[kind] != value;
	ledger.outcome[kind] = value;
	pthread_mutex_unlock(&ledger.lock);
}

static uint64_t lull_between(const struct capture_fact *a, const struct capture_fact *b)
{
	uint64_t start = max_u64(a->from, b->from);

	return start - min_u64(start, min_u64(a->to, b->to));
}

static void add_stretch(struct account *account, struct capture_fact added)
{
	struct capture_fact *nearest = account->stretches;

	for (size_t i = 1; i < account->count; i++) {
		if (lull_between(&account->stretches[i], &added) < lull_between(nearest, &added))
			nearest = &account->stretches[i];
	}
	if (!account->count ||
	    (account->count < STRETCH_LIMIT && lull_between(nearest, &added) > LONGEST_LULL)) {
		account->stretches[account->count++] = added;
		return;
	}
	nearest->value += added.value;
	nearest->from = min_u64(nearest->from, added.from);
	nearest->to = max_u64(nearest->to, added.to);
}

void ledger_lose_between(enum fact_kind kind, uint64_t count, uint64_t from, uint64_t to)
{
	if (!count)
		return;
	pthread_mutex_lock(&ledger.lock);
	add_stretch(&ledger.losses[kind - LOSS_FIRST],
		    (struct capture_fact){ kind, 0, count, min_u64(from, to), to });
	ledger.version++;
	pthread_mutex_unlock(&ledger.lock);
}

void ledger_lose(enum fact_kind kind, uint64_t count)
{
	ledger_lose_between(kind, count, 0, UINT64_MAX);
}

uint64_t ledger_total(enum fact_kind kind)
{
	const struct account *account = &ledger.losses[kind - LOSS_FIRST];
	uint64_t total = 0;

	pthread_mutex_lock(&ledger.lock);
	for (size_t i = 0; i < account->count; i++)
		total += account->stretches[i].value;
	pthread_mutex_unlock(&ledger.lock);
	return total;
}

void ledger_lose_in_all(enum fact_kind kind, uint64_t total)
{
	ledger_lose(kind, total - min_u64(total, ledger_total(kind)));
}

static void copy_facts(struct buffer *ret)
{
	for (uint32_t kind = 0; kind < LOSS_FIRST; kind++) {
		struct capture_fact fact = { kind, 0, ledger.outcome[kind], 0, UINT64_MAX };

		if (fact.value)
			buffer_append(ret, &fact, sizeof(fact));
	}
	for (size_t i = 0; i < COUNT_OF(ledger.losses); i++)
		buffer_append(ret, ledger.losses[i].stretches,
			      ledger.losses[i].count * sizeof(struct capture_fact));
}

void ledger_copy_if_changed(uint64_t *version, struct buffer *ret)
{
	pthread_mutex_lock(&ledger.lock);
	if (*version != ledger.version)
		copy_facts(ret);
	*version = ledger.version;
	pthread_mutex_unlock(&ledger.lock);
}
