/* What is read of the Go runtime's structures, for Go 1.17 and later. The BPF programs use it too.
 *
 * A thread (struct m) runs one user goroutine (struct g) at most. It leaves that goroutine's stack
 * for the runtime's own work, for C code, for the vDSO and for signal handlers. The first two save
 * the goroutine's registers in its struct g, as parking does.
 *
 * No version is looked up. A layout is believed only where the structures point back at each other.
 */
#pragma once

/* In struct g. Its saved registers are a struct gobuf. */
#define GO_STACK_BOTTOM 0
#define GO_STACK_TOP 8
#define GO_THREAD 48
#define GO_SAVED_STACK_POINTER 56
#define GO_SAVED_ADDRESS 64
/* These lie at or past the end of a struct gobuf, which has one more word in older versions. */
#define GO_SAVED_FRAME_POINTER 96
#define GO_THREAD_SIGNAL_GOROUTINE 72
#define GO_THREAD_USER_GOROUTINE 184

/* The states of a goroutine. */
#define GO_RUNNABLE 1
#define GO_WAITING 4

/* From runtime.ready out to the function that runs a timer, by way of a channel. */
#define GO_TIMER_FRAMES 12
