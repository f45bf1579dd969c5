// Serves its own requests over loopback. One of them outgrows its stack, parks, and is woken on
// another thread; it prints "slow NS" by the program's own clock.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"syscall"
	"time"
)

//go:noinline
func descend(depth int) int {
	var frame [256]int
	if depth == 0 {
		return 0
	}
	frame[depth] = descend(depth - 1)
	return frame[depth]
}

// The thread that runs the caller now is kept busy, so the caller has to wake on another.
//
//go:noinline
func query() {
	done := make(chan bool)
	go func() {
		runtime.LockOSThread()
		// Go's own timers follow the real clock, which the software engine's does not.
		for left := syscall.NsecToTimespec(40e6); syscall.Nanosleep(&left, &left) != nil; {
		}
		done <- true
		time.Sleep(time.Second)
	}()
	<-done
}

//go:noinline
func handle(path string) {
	if path == "/slow" {
		descend(100)
		query()
	}
}

func serve(writer http.ResponseWriter, request *http.Request) {
	start := time.Now()
	handle(request.URL.Path)
	if request.URL.Path == "/slow" {
		fmt.Println("slow", time.Since(start).Nanoseconds())
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(serve))
	client := http.Client{Transport: &http.Transport{}}
	for _, path := range []string{"/a", "/b", "/c", "/d", "/slow", "/e"} {
		response, err := client.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			panic(err)
		}
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}
