// Serves its own requests over loopback. One of them computes, sleeps and then waits for a channel,
// while other calls of the same handler keep the threads busy. Its argument is "slow", or "stuck" to wait
// for two seconds. It prints "NAME NS" for that call and its waits, by the program's own clock.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

var sink uint64

func spin(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for i := uint64(0); i < 20000; i++ {
			sink += i
		}
	}
}

//go:noinline
func innocent() { spin(time.Millisecond) }

//go:noinline
func prepare() { spin(10 * time.Millisecond) }

var slept, waited time.Duration

//go:noinline
func backOff() {
	start := time.Now()
	time.Sleep(300 * time.Millisecond)
	slept = time.Since(start)
}

//go:noinline
func query(length time.Duration) {
	start := time.Now()
	<-time.After(length)
	waited = time.Since(start)
}

//go:noinline
func handle(path string) {
	switch path {
	case "/slow":
		prepare()
		backOff()
		query(600 * time.Millisecond)
	case "/stuck":
		query(2 * time.Second)
	default:
		innocent()
	}
}

func serve(writer http.ResponseWriter, request *http.Request) {
	start := time.Now()
	handle(request.URL.Path)
	if request.URL.Path != "/" {
		fmt.Println("slow", time.Since(start).Nanoseconds(), "backOff", slept.Nanoseconds(), "query", waited.Nanoseconds())
	}
}

func get(url string) {
	response, err := http.Get(url)
	if err != nil {
		panic(err)
	}
	io.Copy(io.Discard, response.Body)
	response.Body.Close()
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	root := "http://" + listener.Addr().String() + "/"
	go http.Serve(listener, http.HandlerFunc(serve))
	go func() {
		for {
			get(root)
		}
	}()
	time.Sleep(100 * time.Millisecond)
	get(root + os.Args[1])
}
