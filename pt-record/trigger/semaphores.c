#include "pt-record/trigger/semaphores.h"

#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/process_memory.h"

int semaphores_add(struct error *err, struct semaphores *semaphores, uint32_t pid,
		   const struct site *site)
{
	uint64_t address = site->address + (uint64_t)site->semaphore;

	if (!site->semaphore)
		return 0;
	ARRAY_EACH(known, &semaphores->all) {
		if (known->pid != pid || known->address != address)
			continue;
		/* The file may have been loaded anew, and then the count is 0 again. */
		semaphores->waiting += known->inode != 0;
		known->may_be_inherited |= known->inode != 0;
		known->inode = 0;
		return 0;
	}
	semaphores->waiting++;
	return ARRAY_PUSH(err, &semaphores->all,
			  (struct semaphore){ pid, site->address, .address = address });
}

/* The inode of the probe's file, or 0 unless the semaphore lies in the process's private copy of
 * that file's data. Nothing else may be written to. */
static uint64_t file_of(const struct semaphore *semaphore)
{
	struct memory_region code, data;

	if (!memory_region_at(semaphore->pid, semaphore->probe_address, &code) ||
	    !memory_region_at(semaphore->pid, semaphore->address, &data))
		return 0;
	return data.is_writable && !data.is_shared && data.inode == code.inode ? code.inode : 0;
}

static bool change_count(const struct semaphore *semaphore, int change)
{
	uint16_t count;

	if (memory_read(semaphore->pid, semaphore->address, &count, sizeof(count)) != sizeof(count))
		return false;
	if (change > 0 ? count && semaphore->may_be_inherited : !count)
		return true;
	count = (uint16_t)(count + change);
	return memory_write(semaphore->pid, semaphore->address, &count, sizeof(count));
}

void semaphores_raise_waiting(struct semaphores *semaphores)
{
	for (size_t i = semaphores->all.count; semaphores->waiting && i-- > 0;) {
		struct semaphore *semaphore = &semaphores->all.items[i];

		if (semaphore->inode || !(semaphore->inode = file_of(semaphore)))
			continue;
		semaphores->waiting--;
		if (change_count(semaphore, 1))
			continue;
		if (errno == EPERM && !semaphores->has_warned) {
			ledger_lose(LOSS_TRIGGER_SITES, 1);
			notice("the probe's semaphore in process %u may not be set, so the program may skip the probe; run as root",
			       semaphore->pid);
			semaphores->has_warned = true;
		}
		ARRAY_REMOVE(&semaphores->all, i, 1);
	}
}

int semaphores_note_fork(struct error *err, struct semaphores *semaphores, uint32_t parent,
			 uint32_t child)
{
	semaphores_forget_process(semaphores, child);
	for (size_t i = 0, count = semaphores->all.count; i < count; i++) {
		struct semaphore copy = semaphores->all.items[i];

		if (copy.pid != parent)
			continue;
		copy = (struct semaphore){ child, copy.probe_address, copy.address,
					   .may_be_inherited = true };
		if (ARRAY_PUSH(err, &semaphores->all, copy) < 0)
			return -1;
		semaphores->waiting++;
	}
	return 0;
}

void semaphores_forget_process(struct semaphores *semaphores, uint32_t pid)
{
	for (size_t i = semaphores->all.count; i-- > 0;) {
		if (semaphores->all.items[i].pid != pid)
			continue;
		semaphores->waiting -= !semaphores->all.items[i].inode;
		ARRAY_REMOVE(&semaphores->all, i, 1);
	}
}

void semaphores_free(struct semaphores *semaphores)
{
	ARRAY_EACH(semaphore, &semaphores->all) {
		if (semaphore->inode && semaphore->inode == file_of(semaphore))
			change_count(semaphore, -1);
	}
	array_free(&semaphores->all);
	semaphores->waiting = 0;
}
