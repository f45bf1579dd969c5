#include "pt-record/engines/instrument/patcher.h"

#include <fcntl.h>
#include <sys/file.h>
#include <x86intrin.h>

#include "common/io/files.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

#define RETURN_OPCODE 0xc3
/* A FORM_JUMP_SLED is opened by shortening its jump: how far before the site the jump's distance
 * is, and its new value. */
#define GATE_OFFSET 5
#define OPEN_GATE 4
#define PIECE_SIZE (64 * KIB)
#define PAGE_SIZE 4096

enum pass {
	PASS_IDLE,
	PASS_AIM,
	PASS_CALL,
};

static int explain_denial(struct error *err, uint32_t pid)
{
	if (geteuid() && proc_owner(pid) != geteuid())
		return error_set(err,
				 "process %u belongs to another user; run as that user, or as root",
				 pid);
	if (kernel_setting("/proc/sys/kernel/yama/ptrace_scope", 10, 0) > 0)
		return error_set(
			err,
			"kernel.yama.ptrace_scope forbids switching on the hooks of process %u; run as root, or start the program with pt-record run",
			pid);
	return error_set(
		err,
		"the hooks of process %u may not be switched on: it is set-id or not dumpable, or a security policy forbids it; run as root, and in a container add CAP_SYS_PTRACE",
		pid);
}

int patcher_check_kernel(struct error *err)
{
	static const uint8_t constant = 1;
	AUTO(close_fd) int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

	/* A recorder that has file capabilities may not open its own memory, which proves
	 * nothing. */
	if (memory < 0 || file_write_at(memory, &constant, sizeof(constant), (uintptr_t)&constant))
		return 0;
	return error_set(
		err,
		"this kernel lets no code be changed through /proc/PID/mem (see its parameter proc_mem.force_override); use --engine sample");
}

int patcher_open(struct error *err, struct patcher *patcher, uint32_t pid,
		 uint64_t ticks_per_second)
{
	*patcher = (struct patcher){ pid, .ticks_per_second = ticks_per_second,
				     .armed_at = UINT64_MAX };
	patcher->memory = open(proc_path(proc_live_thread(pid), "mem").text, O_RDWR | O_CLOEXEC);
	if (patcher->memory < 0 && (errno == EACCES || errno == EPERM) && proc_has_memory(pid))
		return explain_denial(err, pid);
	if (patcher->memory < 0) {
		errno = errno == EMFILE ? errno : ESRCH;
		return error_errno(err, "cannot reach process %u", pid);
	}
	if (flock(patcher->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(
			err,
			"another pt-record is using the hooks of process %u; end that one, or use --engine sample",
			pid);
	return 0;
}

void patcher_close(struct patcher *patcher)
{
	close_fd(&patcher->memory);
	array_free(&patcher->modules);
}

bool patcher_read_control(const struct patcher *patcher, struct hook_control *ret)
{
	return file_read_at(patcher->memory, ret, sizeof(*ret), patcher->control);
}

bool patcher_is_current(const struct patcher *patcher)
{
	return patcher_read_control(patcher, &(struct hook_control){ 0 });
}

static bool write_word(const struct patcher *patcher, uint64_t address, uint64_t word)
{
	return file_write_at(patcher->memory, &word, sizeof(word), address);
}

int patcher_set_session(struct error *err, const struct patcher *patcher, hook_session session)
{
	struct hook_control control;

	if (patcher_read_control(patcher, &control) &&
	    write_word(patcher, patcher->control + offsetof(struct hook_control, failure), 0) &&
	    write_word(patcher, patcher->control + offsetof(struct hook_control, wanted),
		       session) &&
	    write_word(patcher, (uintptr_t)control.epoch, 0))
		return 0;
	return patcher_is_current(patcher)
		       ? error_errno(err, "cannot write to process %u", patcher->pid)
		       : 0;
}

/* ---- Modules */

static bool read_module(const struct patcher *patcher, const struct loaded_module *module,
			struct hook_module *ret)
{
	return file_read_at(patcher->memory, ret, sizeof(*ret),
			    module->bias + module->file->module) &&
	       ret->control && (uintptr_t)ret->stubs == module->bias + module->file->stubs;
}

bool patcher_sees_module(struct patcher *patcher, const struct loaded_module *module)
{
	struct hook_module state;

	if (!read_module(patcher, module, &state))
		return false;
	patcher->control = patcher->control ?: (uintptr_t)state.control;
	return patcher->control == (uintptr_t)state.control;
}

/* Keeps the process from unloading any module for a while. False if this module has gone
 * already. */
static bool hold(struct patcher *patcher, const struct loaded_module *module)
{
	if (__rdtsc() + patcher->ticks_per_second / 4 < patcher->held_until)
		return true;
	patcher->held_until = __rdtsc() + patcher->ticks_per_second / 2;
	if (!write_word(patcher, patcher->control + offsetof(struct hook_control, patching_until),
			patcher->held_until))
		return false;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return patcher_sees_module(patcher, module);
}

static void release(struct patcher *patcher)
{
	write_word(patcher, patcher->control + offsetof(struct hook_control, patching_until), 0);
	patcher->held_until = 0;
}

/* ---- Sites */

/* Anything else at a site is a debugger's breakpoint, or other code, and is left alone. */
static bool is_as_expected(const struct hooked_file *file, const struct hook_site *site,
			   const uint8_t *bytes)
{
	int32_t distance;

	memcpy(&distance, bytes + 1, sizeof(distance));

	uint64_t callee = site->address + SITE_SIZE + (uint64_t)distance;

	return (*bytes == *site->bytes || *bytes == IDLE_OPCODE || *bytes == CALL_OPCODE) &&
	       (memcmp(bytes + 1, site->bytes + 1, sizeof(distance)) == 0 ||
		callee - file->stubs < HOOK_COUNT * STUB_SIZE);
}

/* Switching a sled off leaves the other bytes that were written to it, since a thread may be about
 * to run them. */
static void change_site(const struct hooked_file *file, const struct hook_site *site,
			enum pass pass, uint8_t *bytes)
{
	int32_t distance = (int32_t)(file->stubs + (uint64_t)site->hook * STUB_SIZE -
				     (site->address + SITE_SIZE));
	uint8_t idle = site->form == FORM_RETURN_SLED ? RETURN_OPCODE : IDLE_OPCODE;

	if (!is_as_expected(file, site, bytes))
		return;
	if (pass == PASS_IDLE) {
		*bytes = idle;
	} else if (pass == PASS_AIM && *bytes == idle) {
		memcpy(bytes + 1, &distance, sizeof(distance));
		if (site->form == FORM_RETURN_SLED)
			bytes[SITE_SIZE] = RETURN_OPCODE;
	} else if (pass == PASS_CALL && memcmp(bytes + 1, &distance, sizeof(distance)) == 0) {
		const struct hooked_function *function = hooked_function_at(file, site->address);

		*bytes = function && function->is_off ? idle : CALL_OPCODE;
		if (site->form == FORM_JUMP_SLED)
			bytes[-GATE_OFFSET] = OPEN_GATE;
	}
}

/* Writes only the pages that change, since a written page becomes the process's private copy. */
static bool write_changes(const struct patcher *patcher, uint64_t address, const uint8_t *before,
			  const uint8_t *after, size_t size)
{
	for (size_t at = 0, part; at < size; at += part) {
		part = min_u64(size - at, PAGE_SIZE - (address + at) % PAGE_SIZE);
		if (memcmp(before + at, after + at, part) != 0 &&
		    !file_write_at(patcher->memory, after + at, part, address + at))
			return false;
	}
	return true;
}

/* False if the code could not be written. A module that has been unloaded needs nothing. */
static bool run_pass(struct patcher *patcher, const struct loaded_module *module, enum pass pass,
		     size_t first, size_t count)
{
	static uint8_t before[PIECE_SIZE], after[PIECE_SIZE];
	const struct hook_site *site = module->file->sites.items + first, *end = site + count;

	while (site < end && hold(patcher, module)) {
		uint64_t start = site->address - (site->form == FORM_JUMP_SLED ? GATE_OFFSET : 0);
		const struct hook_site *last = site;

		while (last + 1 < end && last[1].address + SITE_SIZE < start + PIECE_SIZE)
			last++;

		size_t size = last->address + SITE_SIZE + 1 - start;

		if (!file_read_at(patcher->memory, before, size, module->bias + start))
			return !patcher_is_current(patcher);
		memcpy(after, before, size);
		for (; site <= last; site++)
			change_site(module->file, site, pass, after + (site->address - start));
		if (!write_changes(patcher, module->bias + start, before, after, size))
			return !patcher_is_current(patcher);
	}
	return true;
}

/* Tells the runtime where the sites are, before any is on. */
static bool describe_text(const struct patcher *patcher, const struct loaded_module *module)
{
	const struct hooked_file *file = module->file;
	uint64_t words[2 + MOST_LOOKALIKES] = { module->bias + file->text,
						module->bias + file->text_end };

	for (size_t i = 0; i < MOST_LOOKALIKES && file->lookalikes[i]; i++)
		words[2 + i] = module->bias + file->lookalikes[i];
	return file_write_at(patcher->memory, words, sizeof(words),
			     module->bias + file->module + offsetof(struct hook_module, text));
}

/* A module that is loaded in another's place takes its entry. */
static int list_module(struct error *err, struct patcher *patcher, struct loaded_module module)
{
	for (size_t i = patcher->modules.count; i-- > 0;) {
		const struct loaded_module *other = &patcher->modules.items[i];

		if (other->bias + other->file->text < module.bias + module.file->text_end &&
		    module.bias + module.file->text < other->bias + other->file->text_end)
			ARRAY_REMOVE(&patcher->modules, i, 1);
	}
	return ARRAY_PUSH(err, &patcher->modules, module);
}

int patcher_arm(struct error *err, struct patcher *patcher, struct loaded_module module,
		hook_session session)
{
	struct hook_module state;
	bool is_done = true;

	if (hold(patcher, &module) && read_module(patcher, &module, &state)) {
		if (list_module(err, patcher, module) < 0)
			return -1;
		if (state.armed_for != session) {
			is_done = describe_text(patcher, &module) || !patcher_is_current(patcher);
			for (enum pass pass = PASS_IDLE; is_done && pass <= PASS_CALL; pass++)
				is_done = run_pass(patcher, &module, pass, 0,
						   module.file->sites.count);
			if (is_done && hold(patcher, &module))
				write_word(patcher,
					   module.bias + module.file->module +
						   offsetof(struct hook_module, armed_for),
					   session);
		}
		if (state.armed_for != session || patcher->armed_at == UINT64_MAX)
			patcher->armed_at = clock_ns(CLOCK_MONOTONIC);
	}
	release(patcher);
	return is_done ? 0 : error_errno(err, "cannot change the code of process %u", patcher->pid);
}

int patcher_catch_up(struct error *err, struct patcher *patcher)
{
	bool is_done = true;

	ARRAY_EACH(module, &patcher->modules) {
		if (module->switched_off == module->file->switched_off.count)
			continue;
		while (module->switched_off < module->file->switched_off.count) {
			const struct hooked_function *function =
				module->file->switched_off.items[module->switched_off++];

			is_done &= run_pass(patcher, module, PASS_IDLE, function->first_site,
					    function->site_count);
		}
		release(patcher);
	}
	return is_done ? 0 : error_errno(err, "cannot change the code of process %u", patcher->pid);
}

bool patcher_disarm(struct patcher *patcher)
{
	bool is_done = true;

	ARRAY_EACH(module, &patcher->modules) {
		is_done &= run_pass(patcher, module, PASS_IDLE, 0, module->file->sites.count);
		release(patcher);
	}
	return is_done;
}
