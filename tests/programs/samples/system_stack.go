// One call of handle, which spends much of its time off its goroutine's stack, in the way that the argument names.
package main

// static volatile int sink;
// __attribute__((noinline)) static void spin_in_c(void) { for (int i = 0; i < 1000000; i++) sink += i; }
import "C"

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var callers = make([]uintptr, 32)

//go:noinline
func listCallers() { runtime.Callers(0, callers) }

//go:noinline
func readClock() { time.Now() }

//go:noinline
func callC() { C.spin_in_c() }

// Go's own handler takes the signal, and ignores it.
//
//go:noinline
func takeSignal() { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG) }

//go:noinline
func recurse(depth int) byte {
	var frame [16384]byte
	frame[depth] = 1
	if depth > 0 {
		frame[0] = recurse(depth - 1)
	}
	return frame[depth/2]
}

// Each collection halves the stack again.
//
//go:noinline
func growStack() {
	recurse(40)
	for i := 0; i < 6; i++ {
		runtime.GC()
	}
}

//go:noinline
func handle(work func()) {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		for i := 0; i < 20; i++ {
			work()
		}
	}
}

func main() {
	handle(map[string]func(){"listCallers": listCallers, "readClock": readClock, "callC": callC,
		"takeSignal": takeSignal, "growStack": growStack}[os.Args[1]])
	time.Sleep(50 * time.Millisecond)
}
