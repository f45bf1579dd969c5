/* --full-execution: everything is written as it comes, and a hit is only a mark. */
#include "pt-record/recording/needed_code.h"
#include "pt-record/recording/outcome.h"
#include "pt-record/recording/recorder.h"
#include "pt-record/recording/sideband_output.h"

#define UNWRITTEN_SIDEBAND_LIMIT (4 * MIB)

static int keep_sideband(struct error *err, struct recorder *recorder,
			 const struct sideband_record *record)
{
	if (record_list_add(err, &recorder->unwritten, record, recorder->sequence) < 0)
		return -1;
	return recorder->unwritten.bytes.size < UNWRITTEN_SIDEBAND_LIMIT
		       ? 0
		       : recorder_write_sideband(err, recorder);
}

static int mark(struct error *err, struct recorder *recorder, struct capture_trigger trigger)
{
	if (recorder_store_image_at(err, recorder, trigger.pid, trigger.address) < 0)
		return -1;
	return recorder_item(err, recorder,
			     (struct capture_item){ CAPTURE_TRIGGER, .trigger = trigger });
}

static int mark_hit(struct error *err, struct recorder *recorder, struct hit hit)
{
	recorder->hits_written++;
	recorder_note_outcome(recorder);
	return mark(err, recorder, hit.trigger);
}

/* While the output is behind, the rings are left to fill, and the kernel reports what is lost. */
static int drain_rings(struct error *err, struct recorder *recorder, bool tick)
{
	struct engine *engine = recorder->engine;

	return writer_is_behind(recorder->writer)
		       ? 0
		       : engine->operations->drain(err, engine, tick, false);
}

static int finish(struct error *err, struct recorder *recorder, struct capture_trigger ending)
{
	struct engine *engine = recorder->engine;

	/* The mark writes the last samples, which need these names. */
	if (recorder_read_jit_names(err, recorder, ending.time) < 0 ||
	    mark(err, recorder, ending) < 0 || recorder_stop_engine(err, recorder) < 0 ||
	    engine->operations->drain(err, engine, false, true) < 0)
		return -1;
	return recorder_round(err, recorder, UINT64_MAX);
}

const struct recording_mode full_mode = {
	.instead_of_hit = "",
	.sideband = keep_sideband,
	.hit = mark_hit,
	.request = mark,
	.service = drain_rings,
	.finish = finish,
};
