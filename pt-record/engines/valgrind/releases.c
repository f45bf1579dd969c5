#include "pt-record/engines/valgrind/releases.h"

#include "common/arch/registers.h"
#include "pt-record/recording/goroutine_stacks.h"
#include "pt-record/spans/go_layout.h"

/* Stacks of shorter waits would crowd the timer's samples out of their ring. */
#define SHORTEST_WAIT_WITH_STACKS_NS 500000

int releases_add_sites(struct error *err, struct releases *releases, const struct message *mapping,
		       const char *path, struct mapping_reply *reply)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	AUTO(array_free) release_site_list sites = { 0 };
	struct error not_elf;

	if (elf_file_open(&not_elf, path, &file) < 0)
		return 0;
	if (go_releases_find(err, file, &sites) < 0)
		return -1;
	ARRAY_EACH(site, &sites) {
		uint64_t distance = site->offset - mapping->mapping.offset;
		uint64_t address = mapping->mapping.start + distance;
		uint64_t number =
			map_get(&releases->site_numbers, address) ?: releases->sites.count + 1;

		if (distance >= mapping->mapping.size ||
		    reply->trigger_count == REPLY_ADDRESS_LIMIT)
			continue;
		if (ARRAY_EXTEND(err, &releases->sites, number) < 0 ||
		    map_put(err, &releases->site_numbers, address, number) < 0)
			return -1;
		releases->sites.items[number - 1] = *site;
		reply->triggers[reply->trigger_count] = address;
		reply->trigger_kinds[reply->trigger_count++] = TRIGGER_KIND_RELEASE;
		reply->wants_registers = true;
	}
	return 0;
}

void releases_free(struct releases *releases)
{
	array_free(&releases->sites);
	map_free(&releases->site_numbers);
}

/* 0 if it cannot be read. */
static uint64_t read_field(uint32_t pid, uint64_t object, uint64_t offset)
{
	uint64_t word;

	return object && memory_read_u64(pid, object + offset, &word) ? word : 0;
}

struct go_thread {
	uint64_t goroutine; /* 0 while the scheduler has the thread */
	uint64_t extra_word; /* the size of the word that older versions have in a gobuf, or 0 */
};

static bool read_go_thread(uint32_t pid, uint64_t any_goroutine, struct go_thread *ret)
{
	uint64_t thread = read_field(pid, any_goroutine, GO_THREAD);

	for (uint64_t extra = 0; thread && extra <= sizeof(uint64_t); extra += sizeof(uint64_t)) {
		if (read_field(pid, read_field(pid, thread, GO_THREAD_SIGNAL_GOROUTINE + extra),
			       GO_THREAD) != thread)
			continue;
		*ret = (struct go_thread){
			read_field(pid, thread, GO_THREAD_USER_GOROUTINE + extra), extra
		};
		return !ret->goroutine || read_field(pid, ret->goroutine, GO_THREAD) == thread;
	}
	return false;
}

static bool has_witness(const struct message *message, const struct release_site *site,
			uint64_t frame_pointer, int frames)
{
	uint64_t witness = message->call.address + (uint64_t)site->witness_offset, frame[2];

	for (; frames-- &&
	       memory_read(message->pid, frame_pointer, frame, sizeof(frame)) == sizeof(frame);
	     frame_pointer = frame[0]) {
		if (frame[1] - witness < site->witness_size)
			return true;
	}
	return false;
}

static enum wait_cause cause_of(const struct message *message, const struct release_site *site,
				struct go_thread thread)
{
	const uint64_t *registers = message->call.registers;

	if (site->is_in_scheduler &&
	    has_witness(message, site,
			read_field(message->pid, registers[GPR_AX],
				   GO_SAVED_FRAME_POINTER + thread.extra_word),
			1))
		return WAIT_NETWORK;
	if (thread.goroutine)
		return WAIT_THREAD;
	return !site->is_in_scheduler &&
			       has_witness(message, site, registers[GPR_BP], GO_TIMER_FRAMES)
		       ? WAIT_TIMER
		       : 0;
}

/* A wait with a timeout may be made of many short tries. Their stacks are kept, because only those
 * show that they are one wait. */
static bool is_worth_stacks(struct releases *releases, struct remembered_release release)
{
	struct remembered_release *place =
		&releases->latest[release.goroutine * 0x9e3779b97f4a7c15 >> 32 &
				  (REMEMBERED_RELEASES - 1)];
	struct remembered_release last = *place;

	*place = release;
	return last.goroutine != release.goroutine ||
	       release.time - last.time >= SHORTEST_WAIT_WITH_STACKS_NS ||
	       last.cause == WAIT_TIMER || release.cause == WAIT_TIMER;
}

static int record_stack(struct error *err, const struct releases *releases,
			const struct capture_wakeup *release, uint64_t address,
			enum sample_cause cause)
{
	struct goroutine_sample wanted = { address,	 release->time, 0,
					   release->pid, release->tid,	cause };
	struct goroutine goroutine;

	if (!address || !goroutine_read(release->pid, address, &goroutine))
		return 0;
	return goroutine_record_stack(err, releases->context->recorder, wanted, &goroutine);
}

int releases_record(struct error *err, struct releases *releases, const struct message *message)
{
	const uint64_t *registers = message->call.registers;
	uint64_t number = map_get(&releases->site_numbers, message->call.address);
	struct go_thread thread;

	if (!number || (uint32_t)registers[GPR_BX] != GO_WAITING ||
	    (uint32_t)registers[GPR_CX] != GO_RUNNABLE ||
	    !read_go_thread(message->pid, registers[GPR_GOROUTINE], &thread))
		return 0;

	enum wait_cause cause = cause_of(message, &releases->sites.items[number - 1], thread);
	struct capture_wakeup release = {
		.time = message->time / MODEL_TICKS_PER_NS,
		.pid = message->pid,
		.tid = message->tid,
		.cause = cause | WAIT_OF_GOROUTINE,
		.by_pid = UNKNOWN_ID,
		.by_tid = UNKNOWN_ID,
		.released = registers[GPR_AX],
		.releaser = cause == WAIT_THREAD ? thread.goroutine : 0,
	};

	if (recorder_wakeup(err, releases->context->recorder, &release) < 0)
		return -1;
	if (!releases->context->info->sample_period ||
	    !is_worth_stacks(releases,
			     (struct remembered_release){ release.released, release.time, cause }))
		return 0;
	if (record_stack(err, releases, &release, release.released, SAMPLE_PARKED) < 0)
		return -1;
	/* A releaser that runs on its own stack has no saved registers to take a sample from. */
	return release.releaser == registers[GPR_GOROUTINE]
		       ? 0
		       : record_stack(err, releases, &release, release.releaser, SAMPLE_RELEASE);
}
