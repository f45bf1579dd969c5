// Works in short bursts, so that the runtime's monitor thread mostly parks. Then it does one long job,
// during which that thread sleeps and wakes all the time.
package main

import (
	"fmt"
	"time"
)

var sink int

//go:noinline
func work(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 10000; i++ {
			sink += i
		}
	}
}

//go:noinline
func exportReport() { work(300 * time.Millisecond) }

func bursts(count int) {
	for i := 0; i < count; i++ {
		work(300 * time.Microsecond)
		time.Sleep(15 * time.Millisecond)
	}
}

func main() {
	bursts(1)
	work(30 * time.Millisecond) // the monitor polls the network, since no other thread does
	bursts(40)
	go func() {
		for range time.Tick(5 * time.Millisecond) {
		}
	}()
	start := time.Now()
	exportReport()
	fmt.Println("slow", time.Since(start).Nanoseconds())
	bursts(5)
}
