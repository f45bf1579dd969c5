// As recall.cpp, with goroutines for threads. In the shape "exception", each planted call panics.
package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	none = iota
	compute
	sleep
)

var (
	threshold                           time.Duration
	panics                              bool
	sink                                int
	nextSpike, planted, finished, calls atomic.Int64
	began                               = time.Now()
	log                                 []string
	logLock                             sync.Mutex
)

//go:noinline
func crunch() {
	for start := time.Now(); time.Since(start) < 2*threshold; {
		for i := 0; i < 10000; i++ {
			sink = sink*31 + i
		}
	}
}

//go:noinline
func back_off() {
	time.Sleep(2 * threshold)
}

//go:noinline
func handle(id int64, cause int64) int64 {
	if cause == compute {
		crunch()
	}
	if cause == sleep {
		back_off()
	}
	if cause != none && panics {
		panic(id)
	}
	return id + 1
}

func attempt(id int64, cause int64) {
	defer func() { recover() }()
	handle(id, cause)
}

func serveOne(id int64, cause int64) {
	start := time.Now()
	attempt(id, cause)
	if duration := time.Since(start); duration >= threshold {
		logLock.Lock()
		log = append(log, fmt.Sprint(id, cause, duration.Nanoseconds()))
		logLock.Unlock()
	}
}

func serve(id int64, period time.Duration, batch int64, spikes int64) {
	for ticks := time.Tick(period); finished.Load() < spikes; calls.Add(batch) {
		<-ticks
		for i := int64(0); i < batch; i++ {
			id++
			serveOne(id, none)
		}
		due, now := nextSpike.Load(), time.Since(began)
		if int64(now) < due || !nextSpike.CompareAndSwap(due, int64(now+10*time.Millisecond+4*threshold)) {
			continue
		}
		if number := planted.Add(1); number <= spikes {
			id++
			serveOne(id, compute+number%2)
			finished.Add(1)
		}
	}
}

func argument(index int) int64 {
	value, _ := strconv.ParseInt(os.Args[index], 10, 64)
	return value
}

func main() {
	goroutines, rate, spikes := argument(2), argument(3), argument(5)
	period := 5 * time.Millisecond
	var pool sync.WaitGroup

	panics = os.Args[1] == "exception"
	threshold = time.Duration(argument(4))
	nextSpike.Store(math.MaxInt64)
	for i := int64(0); i < goroutines; i++ {
		pool.Add(1)
		go func(id int64) {
			serve(id, period, rate*int64(period)/int64(time.Second)/goroutines, spikes)
			pool.Done()
		}(i << 32)
	}
	fmt.Println("ready")
	if _, err := bufio.NewReader(os.Stdin).ReadByte(); err != nil {
		return
	}
	start := time.Now()
	calls.Store(0)
	nextSpike.Store(int64(time.Since(began) + 500*time.Millisecond))
	pool.Wait()
	fmt.Println("calls", calls.Load(), time.Since(start).Nanoseconds())
	for _, line := range log {
		fmt.Println(line)
	}
}
