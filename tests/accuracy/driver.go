// Runs a generated Go service, as driver.c runs one in C. driver.h explains the fields.
package main

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	VICTIM = iota
	WORKER
	NEIGHBOUR
	HELPER
	RIVAL
	HANDLER
	CHILD
	CALLBACK
)

const (
	page      = 4096
	schedIdle = 5
)

type call struct {
	id      uint64
	planted bool
	plantNs int64
}

type role struct {
	name  string
	part  int
	run   func(uint64, *call) uint64
	gapUs time.Duration
}

type link struct {
	mutex      sync.Mutex
	slot, news chan bool
	spin       int32
	from, to   *os.File
	pipe       [2]int
	buffer     [1]byte
}

type thread struct {
	schedstat int
	delay     int64
}

var (
	roles       []role
	schedule    string
	firstHelper int
	modelled    bool

	prepare, serve func() // of jobs.go, in place of the victim's calls

	links        [5]link
	kicks        [32]chan bool
	roundsPerMs  uint64 = 4000000 / 35
	done         int32
	fresh, block []byte
	scratch      int

	sink, calls uint64
	sharedCPU   = -1
	working     sync.RWMutex // a worker or a holder shares it until its call is in the records
	books       sync.Mutex   // guards the next two
	threads     = map[int]*thread{}
	records     = make([]byte, 0, 1<<19)
)

func require(err error) {
	if err != nil {
		panic(err)
	}
}

func readClock(clock int) int64 {
	var t syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&t)), 0)
	return t.Nano()
}

func now() int64 { return readClock(1) }

// The kernel's id for a thread's CPU clock is made from the thread's id.
func cpuTime(tid int) int64 { return readClock(^tid<<3 | 6) }

func resumed() bool {
	var buffer [1]byte
	_, err := syscall.Read(0, buffer[:])
	return err == nil
}

// How long a thread had waited for a CPU when that was last asked, and by now.
func runQueueDelay(tid int) (int64, int64) {
	books.Lock()
	defer books.Unlock()
	if threads[tid] == nil {
		fd, err := syscall.Open("/proc/self/task/"+strconv.Itoa(tid)+"/schedstat", syscall.O_CLOEXEC, 0)
		require(err)
		threads[tid] = &thread{schedstat: fd}
	}
	t := threads[tid]
	var text [96]byte
	_, err := syscall.Pread(t.schedstat, text[:], 0)
	require(err)
	earlier := t.delay
	t.delay, err = strconv.ParseInt(string(bytes.Fields(text[:])[1]), 10, 64)
	require(err)
	return earlier, t.delay
}

// The kernel knows threads and not goroutines. The delay of a call that moved is that of both
// its first and its last thread, which may be more than its own.
func measure(index int, planted bool, worker int) int64 {
	c := call{id: atomic.AddUint64(&calls, 1), planted: planted}
	first := syscall.Gettid()
	_, before := runQueueDelay(first)
	cpu := cpuTime(first)
	start := now()
	atomic.StoreUint64(&sink, roles[index].run(c.id, &c))
	wall := now() - start
	cpu = cpuTime(first) - cpu
	last := syscall.Gettid()
	_, after := runQueueDelay(first)
	delay := after - before
	if last != first {
		before, after = runQueueDelay(last)
		delay += after - before
	}

	mark := int64(0)
	if planted {
		mark = 1
	}
	books.Lock()
	records = append(records, "call"...)
	for _, n := range [...]int64{int64(index), mark, int64(first), int64(last), start, wall, cpu, delay, c.plantNs, int64(worker)} {
		records = strconv.AppendInt(append(records, ' '), n, 10)
	}
	records = append(records, '\n')
	books.Unlock()
	return start
}

func perform(index int, planted bool, worker int) int64 {
	if planted && firstHelper != 0 {
		kicks[firstHelper] <- true
		<-kicks[0]
	}
	atomic.StoreInt32(&done, 0)
	return measure(index, planted, worker)
}

func startChild(index int) int {
	words := []string{os.Args[0], strconv.Itoa(index), strconv.FormatUint(roundsPerMs, 10)}
	pid, err := syscall.ForkExec(os.Args[0], words, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
	require(err)
	return pid
}

func beChild() {
	index, _ := strconv.Atoi(os.Args[1])
	roundsPerMs, _ = strconv.ParseUint(os.Args[2], 10, 64)
	measure(index, true, 0)
	os.Stdout.Write(records)
}

func ownThread(name string) {
	runtime.LockOSThread()
	text := append([]byte(name), 0)
	syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}

func pin(name string) {
	ownThread(name)
	var cpus [128]byte
	cpus[sharedCPU/8] = 1 << (sharedCPU % 8)
	syscall.RawSyscall(syscall.SYS_SCHED_SETAFFINITY, 0, uintptr(len(cpus)), uintptr(unsafe.Pointer(&cpus)))
}

func followSchedule() {
	if sharedCPU >= 0 {
		pin(roles[0].name)
		priority, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0) // 20 less the niceness
		syscall.Setpriority(syscall.PRIO_PROCESS, 0, 20-priority+15)
	}
	for _, next := range schedule {
		perform(0, next == '!', 0)
		time.Sleep(roles[0].gapUs * time.Microsecond)
	}
}

func play(index int, finished chan bool) {
	r := roles[index]
	if r.part == RIVAL {
		pin(r.name)
	}
	if r.part == NEIGHBOUR && !modelled {
		ownThread(r.name)
		var priority int32
		syscall.RawSyscall(syscall.SYS_SCHED_SETSCHEDULER, 0, schedIdle, uintptr(unsafe.Pointer(&priority)))
	}

	<-kicks[index]
	for c := (call{}); r.part != VICTIM; c.id++ {
		if r.part == NEIGHBOUR {
			atomic.StoreUint64(&sink, r.run(c.id, &c))
		} else {
			working.RLock()
			measure(index, r.part != WORKER, 0)
			working.RUnlock()
		}
		if r.gapUs != 0 {
			time.Sleep(r.gapUs * time.Microsecond)
		} else {
			<-kicks[index]
		}
	}
	if serve != nil {
		serve()
	} else {
		followSchedule()
	}
	finished <- true
}

func calibrate() {
	x, least := sink, int64(1<<62)
	for i := 0; i < 5; i++ {
		start := now()
		for n := roundsPerMs / 10 * 16; n > 0; n-- {
			x = x*x + 1
		}
		sink = x
		if took := now() - start; took < least {
			least = took
		}
	}
	roundsPerMs = roundsPerMs * 100000 / uint64(least)
}

func mapMemory(size int) []byte {
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	require(err)
	syscall.Madvise(memory, syscall.MADV_NOHUGEPAGE)
	return memory
}

func setUp() {
	// With a P for each goroutine, none waits in a queue that the kernel does not know of.
	runtime.GOMAXPROCS(len(roles) + 1)
	if !modelled {
		calibrate()
	}
	for i := range links {
		l := &links[i]
		var err error
		l.slot, l.news = make(chan bool, 1), make(chan bool, 1)
		l.from, l.to, err = os.Pipe()
		require(err)
		require(syscall.Pipe(l.pipe[:]))
	}
	fresh, block = mapMemory(1<<30), mapMemory(1<<20)
	scratch, _ = syscall.Open("scratch", syscall.O_WRONLY|syscall.O_CREAT|syscall.O_DIRECT|syscall.O_DSYNC, 0600)
	for i, r := range roles {
		kicks[i] = make(chan bool, 1)
		if r.part == RIVAL {
			const getcpu = 309
			var cpu uint32
			syscall.RawSyscall(getcpu, uintptr(unsafe.Pointer(&cpu)), 0, 0)
			sharedCPU = int(cpu)
		}
	}
}

func main() {
	if len(os.Args) > 1 {
		beChild()
		return
	}
	setUp()
	if prepare != nil {
		prepare()
	}
	finished := make(chan bool)
	for i, r := range roles {
		if r.part < HANDLER {
			go play(i, finished)
		}
	}
	os.Stdout.WriteString("pid " + strconv.Itoa(os.Getpid()) + "\n")
	_, err := os.Stdin.Read(make([]byte, 1))
	require(err)
	require(syscall.SetNonblock(0, true))

	for i, r := range roles {
		if r.part <= NEIGHBOUR {
			kicks[i] <- true
		}
	}
	<-finished
	working.Lock()
	books.Lock()
	os.Stdout.Write(append(records, "end\n"...))
}
