#include "common/ptev/events.h"

const char *event_kind_name(unsigned kind)
{
	static const char *const names[EVENT_KIND_COUNT] = {
		[EVENT_NONE] = "unknown",
		[EVENT_CALL] = "call",
		[EVENT_RETURN] = "return",
		[EVENT_JUMP] = "jump",
		[EVENT_TAKEN] = "taken",
		[EVENT_NOT_TAKEN] = "not-taken",
		[EVENT_INSN] = "insn",
		[EVENT_SYSCALL] = "syscall",
		[EVENT_INTERRUPT] = "interrupt",
		[EVENT_RESUME] = "resume",
		[EVENT_GAP] = "gap",
		[EVENT_TRIGGER] = "trigger",
		[EVENT_UNTRACED] = "untraced",
		[EVENT_OFF_CPU] = "off-cpu",
		[EVENT_ON_CPU] = "on-cpu",
		[EVENT_EXEC] = "exec",
		[EVENT_EXIT] = "exit",
		[EVENT_PTWRITE] = "ptwrite",
		[EVENT_FREQUENCY] = "frequency",
		[EVENT_TRANSACTION] = "transaction",
		[EVENT_POWER] = "power",
		[EVENT_PAGING] = "paging",
		[EVENT_SAMPLE] = "sample",
		[EVENT_TIMED_CALL] = "timed-call",
		[EVENT_WAKEUP] = "wakeup",
		[EVENT_PREEMPTION] = "preemption",
		[EVENT_STACK] = "stack",
		[EVENT_SHORT_WAITS] = "short-waits",
		[EVENT_RELEASE] = "release",
		[EVENT_STAGE] = "stage",
		[EVENT_WAIT_OBJECT] = "wait-object",
	};

	return names[kind < EVENT_KIND_COUNT ? kind : EVENT_NONE];
}

const char *gap_cause_name(unsigned cause)
{
	static const char *const names[GAP_CAUSE_COUNT] = {
		"unknown",
		[GAP_OVERFLOW] = "overflow",
		[GAP_LOST] = "lost",
		[GAP_PAUSED] = "paused",
		[GAP_NO_CODE] = "no-code",
		[GAP_MISMATCH] = "mismatch",
		[GAP_BAD_PACKET] = "bad-packet",
		[GAP_DAMAGE] = "damage",
	};

	return names[cause < GAP_CAUSE_COUNT ? cause : 0];
}

const char *syscall_name(uint32_t number)
{
	static const char *const names[] = {
#include "syscall_names.inc"
	};

	return number < COUNT_OF(names) ? names[number] : NULL;
}
