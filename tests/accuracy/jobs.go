// Runs a generated Go service's pool, as jobs.c runs one in C. jobs.h explains the fields.
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	KEYED = iota
	TCP
	UNIX
)

const (
	IN_JOB = iota
	AFTER_REPLY
	CHORE
)

const schedFifo = 1

type pool struct {
	transport, origin, handler, connections int
	pauseUs                                 time.Duration
	workers                                 int
	sharesQueue, connectsEarly              bool
	enqueue, finish                         func(uint64, *call) uint64
	enqueueKey, finishKey                   int
}

type job struct {
	call               call
	connection, worker int
	servedNs           int64
	read, reply        [2]int64
}

var (
	jobs     pool
	all      []job
	queues   []chan *job
	replies  []chan bool
	listener net.Listener
	sockets  []net.Conn
	nobody   call
)

func (j *job) bringsPlant(origin int) bool {
	return jobs.origin == origin && schedule[j.call.id] == '!'
}

func (j *job) callWithKey(run func(uint64, *call) uint64, key int) {
	if key == 0 {
		run(uint64(uintptr(unsafe.Pointer(&j.call))), &nobody)
	} else {
		run(0, &j.call)
	}
}

// A chore is nil.
func (j *job) submit() {
	queue := queues[j.connection%len(queues)]
	queue <- j
	if j.bringsPlant(CHORE) {
		queue <- nil
	}
}

func (j *job) answer() {
	j.reply[0] = now()
	if jobs.transport == KEYED {
		j.callWithKey(jobs.finish, jobs.finishKey)
	} else {
		_, err := sockets[j.connection].Write([]byte{'+'})
		require(err)
	}
	j.reply[1] = now()
	if jobs.transport == KEYED {
		replies[j.connection] <- true
	}
}

func takeJobs(worker int, ended *sync.WaitGroup) {
	for j := range queues[worker%len(queues)] {
		if j != nil {
			j.worker = worker
			j.servedNs = perform(jobs.handler, j.bringsPlant(IN_JOB), worker)
			j.answer()
		}
		if j == nil || j.bringsPlant(AFTER_REPLY) {
			perform(0, true, worker)
		}
	}
	ended.Done()
}

func produce() {
	runtime.LockOSThread()
	priority := int32(1)
	syscall.RawSyscall(syscall.SYS_SCHED_SETSCHEDULER, 0, schedFifo, uintptr(unsafe.Pointer(&priority)))
	count := 0
	for id, next := range schedule {
		if next == ' ' {
			// time.Sleep would take a millisecond at least.
			pause := syscall.NsecToTimespec(int64(jobs.pauseUs * time.Microsecond))
			for syscall.Nanosleep(&pause, &pause) != nil {
			}
			continue
		}
		j := &all[id]
		j.connection = count % jobs.connections
		if count++; count > jobs.connections {
			<-replies[j.connection]
		}
		j.read[0] = now()
		j.callWithKey(jobs.enqueue, jobs.enqueueKey)
		j.read[1] = now()
		j.submit()
	}
}

// The read begins before the request comes, so only its end says when that was read.
func readRequests(connection int, ended *sync.WaitGroup) {
	var id [4]byte
	for {
		before := now()
		if _, err := io.ReadFull(sockets[connection], id[:]); err != nil {
			break
		}
		j := &all[binary.LittleEndian.Uint32(id[:])]
		j.connection, j.read = connection, [2]int64{before, now()}
		j.submit()
	}
	ended.Done()
}

func acceptClients() {
	for len(sockets) < jobs.connections {
		socket, err := listener.Accept()
		require(err)
		sockets = append(sockets, socket)
	}
}

func listenForClients() {
	var err error
	port := 0
	if jobs.transport == TCP {
		listener, err = net.Listen("tcp4", "127.0.0.1:0")
		require(err)
		port = listener.Addr().(*net.TCPAddr).Port
	} else {
		os.Remove("socket")
		listener, err = net.Listen("unix", "socket")
		require(err)
	}
	fmt.Println("port", port)
}

func jobsPrepare() {
	runtime.GOMAXPROCS(len(roles) + jobs.workers + 2)
	all = make([]job, len(schedule))
	for id := range all {
		all[id].call.id = uint64(id)
	}
	for len(queues) == 0 || len(queues) < jobs.workers && !jobs.sharesQueue {
		queues = append(queues, make(chan *job, len(all)))
	}
	for len(replies) < jobs.connections {
		replies = append(replies, make(chan bool, 1))
	}
	if jobs.transport != KEYED {
		listenForClients()
		if jobs.connectsEarly {
			acceptClients()
		}
	}
}

func jobsServe() {
	var workers, readers sync.WaitGroup
	workers.Add(jobs.workers)
	for worker := 1; worker <= jobs.workers; worker++ {
		go takeJobs(worker, &workers)
	}
	if jobs.transport == KEYED {
		produce()
	} else {
		acceptClients()
		readers.Add(len(sockets))
		for connection := range sockets {
			go readRequests(connection, &readers)
		}
		readers.Wait()
	}
	for _, queue := range queues {
		close(queue)
	}
	workers.Wait()
	for _, j := range all {
		if j.worker != 0 {
			fmt.Println("job", j.call.id, j.worker, j.read[0], j.read[1], j.servedNs, j.reply[0], j.reply[1])
		}
	}
}
