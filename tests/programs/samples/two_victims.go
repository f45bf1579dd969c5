// Two calls of handle wait for one lock. A third sleeps afterwards, for less long.
package main

import (
	"sync"
	"time"
)

var lock sync.Mutex

//go:noinline
func handle(nap time.Duration) {
	lock.Lock()
	lock.Unlock()
	time.Sleep(nap)
}

//go:noinline
func hold() {
	time.Sleep(250 * time.Millisecond)
	lock.Unlock()
}

func main() {
	handle(0)
	handle(30 * time.Millisecond)
	lock.Lock()
	go hold()
	go handle(0)
	handle(0)
	time.Sleep(10 * time.Millisecond)
}
