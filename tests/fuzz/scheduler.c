/* Tracepoint formats, kallsyms and samples, as a perf.data holds them: three texts that each end in
 * a zero, and then the records. */
#include "common/sched/wakeups.h"
#include "tests/fuzz/fuzz.h"

static uint32_t recorded_pid(void *context, uint32_t tid)
{
	(void)context;
	return tid % 2 ? tid : UNKNOWN_ID;
}

static void identify(void *context, struct sched_task *task)
{
	(void)context;
	(void)task;
}

static int take(struct error *err, void *context, const struct capture_wakeup *wakeup)
{
	(void)err;
	(void)context;
	CHECK(wakeup->tid % 2 && wakeup->cause >= WAIT_THREAD && wakeup->cause <= WAIT_THROTTLED);
	return 0;
}

static struct span next_text(struct cursor *input)
{
	const char *text = cursor_string(input);

	return (struct span){ (const uint8_t *)text, strlen(text) };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct sample_layout layout = { .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
							     PERF_SAMPLE_CPU |
							     PERF_SAMPLE_CALLCHAIN |
							     PERF_SAMPLE_RAW };
	AUTO(wakeup_tracker_free)
	struct wakeup_tracker tracker = { .listener = { NULL, recorded_pid, identify, take } };
	struct cursor input = cursor_over((struct span){ data, size });
	struct sched_formats formats = { 0 };
	struct sched_event event;
	struct error err;

	sched_formats_add(&formats, next_text(&input));
	sched_formats_add(&formats, next_text(&input));
	CHECK(wake_causes_load(&err, &tracker.causes, next_text(&input)) == 0);
	for (struct sample sample; sample_next(&input, &layout, &sample);) {
		if (sched_event_read(&formats, &sample, &event))
			CHECK(wakeup_tracker_add(&err, &tracker, &event) == 0);
	}
	return 0;
}
