/* Takes in a new mapping of code: finds its file, and the trigger in it. engine.h declares these.
 */
#include "pt-record/recording/needed_code.h"
#include "pt-record/recording/trigger_sites.h"

static int take_mapping(struct error *err, struct recorder *recorder, struct target *target,
			const struct sideband_record *record, struct mapped_code *ret)
{
	const id_list *neighbours = &recorder->settings->pids;
	const struct embedded_image *image = NULL;
	int is_jitdump = jit_files_note_mapping(err, &recorder->jit_files, record, neighbours);

	*ret = (struct mapped_code){ 0 };
	if (is_jitdump < 0 || (!is_jitdump && images_find(err, &recorder->images, target, record,
							  neighbours, &image) < 0))
		return -1;
	ret->needs_copy = !image && !is_jitdump && !mapping_path_is_data(record->mmap.path);
	/* Memory that replaces a file's mapping may be that file's text, moved to huge pages. */
	if (ret->needs_copy && capture_has_only_samples(&recorder->info) &&
	    recorder_store_image_at(err, recorder, record->pid, record->mmap.start) < 0)
		return -1;
	if (recorder_sideband(err, recorder, record) < 0 ||
	    (image && recorder_note_image(err, recorder, record, image) < 0) ||
	    (ret->needs_copy && jit_files_expect_map(err, &recorder->jit_files, record->pid) < 0))
		return -1;
	if (is_jitdump)
		process_note_data(processes_find(&recorder->processes, record->pid),
				  record->mmap.start);
	return target && !is_jitdump
		       ? recorder_find_sites(err, recorder, record, image, &ret->trigger_addresses)
		       : 0;
}

int recorder_mapping(struct error *err, struct recorder *recorder,
		     const struct sideband_record *record, struct mapped_code *ret)
{
	if (take_mapping(err, recorder, recorder->target, record, ret) < 0)
		return -1;
	return recorder_need_code_of(err, recorder, record->pid);
}

int recorder_others_mapping(struct error *err, struct recorder *recorder,
			    const struct sideband_record *record, struct mapped_code *ret)
{
	return take_mapping(err, recorder, NULL, record, ret);
}
