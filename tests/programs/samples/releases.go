// One slow call of handle, which waits for what the argument names. Other goroutines are busy meanwhile.
package main

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

const slow = 400 * time.Millisecond

var lock sync.Mutex
var sink int

//go:noinline
func compute() {
	for start := time.Now(); time.Since(start) < slow; {
		for i := 0; i < 100000; i++ {
			sink += i
		}
	}
}

//go:noinline
func nap() { time.Sleep(slow) }

//go:noinline
func answer(reply chan bool) { compute(); reply <- true }

//go:noinline
func ask() { reply := make(chan bool); go answer(reply); <-reply }

// The poller watches pipes as it does sockets.
//
//go:noinline
func query() {
	reader, writer, _ := os.Pipe()
	time.AfterFunc(slow, func() { writer.Write([]byte{0}) })
	reader.Read(make([]byte, 1))
}

//go:noinline
func write(fd int) { nap(); syscall.Write(fd, []byte{0}) }

// This pipe blocks the thread.
//
//go:noinline
func read() {
	ends := make([]int, 2)
	syscall.Pipe(ends)
	go write(ends[1])
	syscall.Read(ends[0], make([]byte, 1))
}

//go:noinline
func hold(work func()) { work(); lock.Unlock() }

//go:noinline
func takeLock() { lock.Lock(); lock.Unlock() }

//go:noinline
func awaitTimer() { <-time.After(slow) }

//go:noinline
func handle(wait func()) { wait() }

// Two goroutines that release each other, `burst` times in each millisecond or with no pause at all.
func chatter(burst int) {
	ping, pong := make(chan bool), make(chan bool)
	go func() {
		for {
			pong <- <-ping
		}
	}()
	for round := 1; ; round++ {
		ping <- true
		<-pong
		if burst > 0 && round%burst == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

func main() {
	if os.Args[1] == "storm" { // from the first line of input to the second
		fmt.Scanln()
		go chatter(0)
		fmt.Scanln()
		handle(takeLock)
		return
	}
	burst := 1
	if len(os.Args) > 2 {
		fmt.Sscan(os.Args[2], &burst)
	}
	go chatter(burst)
	for i := 0; i < 30; i++ {
		time.Sleep(20 * time.Millisecond)
		handle(takeLock)
	}
	if work := map[string]func(){"compute": compute, "nap": nap, "ask": ask, "query": query, "read": read}[os.Args[1]]; work != nil {
		lock.Lock()
		go hold(work)
		handle(takeLock)
	} else {
		handle(awaitTimer)
	}
	time.Sleep(100 * time.Millisecond)
}
