#include "pt-export/waits/waiting_paths.h"

#include <fnmatch.h>

_Static_assert(sizeof(struct waiting_path) == sizeof(((struct call *)0)->note),
	       "it must fit a note");

/* Matched against a function's name, a system call's name, or a kernel function's. */
static const struct rule {
	const char *pattern;
	enum wait_kind kind;
	bool has_no_timeout;
} rules[] = {
	{ "*(_)pthread_@(mutex_lock|rwlock_rdlock|rwlock_wrlock)", WAIT_KIND_LOCK, true },
	{ "*(_)pthread_@(mutex|rwlock)_*lock", WAIT_KIND_LOCK, false },
	{ "*(_)?(GI___)lll_lock_wait*", WAIT_KIND_LOCK, true },
	{ "std::sys*::@(lock|read|write)_contended*", WAIT_KIND_LOCK, true },
	{ "<std::sys*>::@(lock|read|write)_contended*", WAIT_KIND_LOCK, true },
	{ "?(__x64_sys_)flock", WAIT_KIND_LOCK, false },
	{ "*(_)pthread_@(cond|barrier)_wait", WAIT_KIND_CONDITION, true },
	{ "*(_)pthread_cond_*wait*", WAIT_KIND_CONDITION, false },
	{ "*::Condvar?(>)::wait*", WAIT_KIND_CONDITION, false },
	{ "*(_)?(new_|x64_sys_)@(sem_*wait|semop|semtimedop)", WAIT_KIND_CONDITION, false },
	{ "*(_)?(x64_sys_)@(pthread_*join*|wait4|waitid|waitpid)", WAIT_KIND_JOIN, false },
	{ "*(_)?(x64_sys_)@(?(clock_)nanosleep|?(u)sleep)", WAIT_KIND_SLEEP, false },
	{ "?(__x64_sys_)futex?(_waitv)", WAIT_KIND_FUTEX, false },
	{ "*(_)?(x64_sys_)@(epoll_?(p)wait?(2)|?(p)poll|select|pselect?(6))", WAIT_KIND_POLL,
	  false },
	{ "*(_)?(x64_sys_)?(p)@(read|write)?(v|64|v2)", WAIT_KIND_IO, false },
	{ "*(_)?(x64_sys_)@(recv|send)?(from|to|msg|mmsg|file)", WAIT_KIND_IO, false },
	{ "*(_)?(x64_sys_)@(accept?(4)|connect|f?(data)sync|splice|io_uring_enter)", WAIT_KIND_IO,
	  false },
};

static const struct {
	const char *name, *phrase;
} kinds[] = {
	[WAIT_KIND_BLOCKED] = { "blocked", "blocked" },
	[WAIT_KIND_LOCK] = { "lock", "waiting for a lock" },
	[WAIT_KIND_CONDITION] = { "condition", "waiting for a condition" },
	[WAIT_KIND_FUTEX] = { "futex", "waiting on a futex" },
	[WAIT_KIND_SLEEP] = { "sleep", "sleeping" },
	[WAIT_KIND_IO] = { "io", "waiting for I/O" },
	[WAIT_KIND_POLL] = { "poll", "waiting for an event" },
	[WAIT_KIND_JOIN] = { "join", "waiting for an exit" },
	[WAIT_KIND_FAULT] = { "fault", "waiting for a page" },
	[WAIT_KIND_PREEMPTED] = { "preempted", "preempted" },
	[WAIT_KIND_THROTTLED] = { "throttled", "throttled by its cgroup's CPU quota" },
	[WAIT_KIND_PARKED] = { "parked", "parked" },
};

const char *wait_kind_name(enum wait_kind kind)
{
	return kinds[kind].name;
}

const char *wait_kind_phrase(enum wait_kind kind)
{
	return kinds[kind].phrase;
}

void waiting_paths_free(struct waiting_paths *paths)
{
	path_tree_free(&paths->tree);
	array_free(&paths->rule_by_text);
}

/* Leaves `*ret` NULL if no rule matches. */
static int find_rule(struct error *err, struct waiting_paths *paths, uint32_t text,
		     const struct rule **ret)
{
	if (ARRAY_EXTEND(err, &paths->rule_by_text, (size_t)text + 1) < 0)
		return -1;
	uint8_t *known = &paths->rule_by_text.items[text];

	for (size_t i = 0; !*known && i < COUNT_OF(rules); i++) {
		if (fnmatch(rules[i].pattern, labels_text(paths->labels, text), FNM_EXTMATCH) == 0)
			*known = i + 2;
	}
	*known = *known ?: 1;
	*ret = *known > 1 ? &rules[*known - 2] : NULL;
	return 0;
}

/* A program may have a `read` or a `select` of its own, so only the C library's ends a path. */
static bool is_waiting_function(const struct waiting_paths *paths, const struct label *label,
				const struct rule *rule)
{
	const char *object = path_last_part(labels_text(paths->labels, label->object));

	return rule->kind == WAIT_KIND_LOCK || rule->kind == WAIT_KIND_CONDITION ||
	       starts_with(object, "libc.") || starts_with(object, "libc-") ||
	       starts_with(object, "libpthread") || starts_with(object, "ld-musl");
}

static int extend(struct error *err, struct waiting_paths *paths, const struct call *call,
		  struct waiting_path *path)
{
	const struct label *label = labels_get(paths->labels, call->label);
	const struct rule *rule;

	if (call->flags & CALL_SIGNAL)
		*path = (struct waiting_path){ .path = path->path };
	if (find_rule(err, paths, label->kind == LABEL_SYSCALL ? label->detail : call->name,
		      &rule) < 0)
		return -1;
	bool is_kernel_time = label->kind == LABEL_SYSCALL || label->kind == LABEL_INTERRUPT ||
			      label->kind == LABEL_PAGE_FAULT || label->kind == LABEL_OFF_CPU;

	path->is_complete |= is_kernel_time;
	if (!path->is_complete &&
	    path_tree_child(err, &paths->tree, path->path, call->name, &path->path) < 0)
		return -1;
	path->is_sampled |= !is_one_call(call->flags);
	if (path->kind)
		return 0;
	if (label->kind == LABEL_PAGE_FAULT)
		path->kind = WAIT_KIND_FAULT;
	if (rule && (path->is_complete || is_waiting_function(paths, label, rule))) {
		path->kind = rule->kind;
		path->has_no_timeout = rule->has_no_timeout;
		path->is_complete = true;
	}
	return 0;
}

int waiting_path_of(struct error *err, struct waiting_paths *paths, const struct replay *replay,
		    struct call *call, struct waiting_path *ret)
{
	struct call *known = call;

	while (known != replay->stack.items && !known->note)
		known--;
	memcpy(ret, &known->note, sizeof(*ret));
	while (known++ != call) {
		if (extend(err, paths, known, ret) < 0)
			return -1;
		ret->is_known = true;
		memcpy(&known->note, ret, sizeof(*ret));
	}
	return 0;
}
