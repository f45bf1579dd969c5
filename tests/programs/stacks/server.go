// An HTTP server and its clients. All requests wait at the same place, several at once, and one waits
// far longer. Only that one calls beforeSlow and afterSlow, so two requests that are mixed up show.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const clients, requests, slowRequest = 4, 6, 9

//go:noinline
func beforeSlow() {}

//go:noinline
func afterSlow() {}

//go:noinline
func query(id int) {
	wait := 2 * time.Millisecond
	if id == slowRequest {
		wait = 1000 * time.Millisecond
	}
	time.Sleep(wait)
}

//go:noinline
func handle(out http.ResponseWriter, id int) {
	if id == slowRequest {
		beforeSlow()
	}
	query(id)
	if id == slowRequest {
		afterSlow()
	}
	fmt.Fprintln(out, id)
}

func serve(out http.ResponseWriter, request *http.Request) {
	id, _ := strconv.Atoi(request.URL.Path[1:])
	handle(out, id)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(serve))

	var done sync.WaitGroup
	for client := 0; client < clients; client++ {
		done.Add(1)
		go func(client int) {
			defer done.Done()
			for i := 0; i < requests; i++ {
				reply, err := http.Get(fmt.Sprintf("http://%s/%d", listener.Addr(), i*clients+client))
				if err != nil {
					panic(err)
				}
				io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
			}
		}(client)
	}
	done.Wait()
}
