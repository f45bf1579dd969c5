// An HTTP service with incidents on demand. It prints its port. Its argument is a backend's URL.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"
)

const incident = 300 * time.Millisecond

type entry struct{ left, right *entry }

var (
	index       sync.Mutex
	connections = make(chan int, 1)
	cache       *entry
	page        []byte
)

//go:noinline
func checksum(rounds int) (sum uint64) {
	for i := 0; i < rounds; i++ {
		sum = sum*31 + uint64(i)
	}
	return sum
}

//go:noinline
func work(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		checksum(100000)
	}
}

//go:noinline
func rebuildIndex() {
	defer index.Unlock()
	work(incident)
}

//go:noinline
func migrate(connection int) {
	work(incident)
	connections <- connection
}

//go:noinline
func lookUp() {
	index.Lock()
	defer index.Unlock()
	checksum(2000)
}

//go:noinline
func query() {
	connection := <-connections
	checksum(2000)
	connections <- connection
}

//go:noinline
func renderReport() {
	work(incident)
}

// With so little room to grow, the collector makes whoever allocates help it to mark.
//
//go:noinline
func buildPages() {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	for start := time.Now(); time.Since(start) < incident; {
		page = make([]byte, 64<<10)
	}
}

//go:noinline
func askBackend(url string) {
	response, err := http.Get(url)
	if err != nil {
		panic(err)
	}
	response.Body.Close()
}

func tree(depth int) *entry {
	if depth == 0 {
		return nil
	}
	return &entry{tree(depth - 1), tree(depth - 1)}
}

//go:noinline
func handle(path string) {
	lookUp()
	query()
	switch path {
	case "/report":
		renderReport()
	case "/pages":
		buildPages()
	}
}

func main() {
	connections <- 1
	http.HandleFunc("/", func(_ http.ResponseWriter, request *http.Request) { handle(request.URL.Path) })
	http.HandleFunc("/admin/rebuild", func(http.ResponseWriter, *http.Request) {
		index.Lock()
		go rebuildIndex()
	})
	http.HandleFunc("/admin/migrate", func(http.ResponseWriter, *http.Request) { go migrate(<-connections) })
	http.HandleFunc("/admin/fill", func(http.ResponseWriter, *http.Request) {
		cache = tree(23)
		runtime.GC()
	})
	http.HandleFunc("/sleep", func(http.ResponseWriter, *http.Request) { time.Sleep(incident) })
	http.HandleFunc("/backend/", func(_ http.ResponseWriter, request *http.Request) {
		askBackend(os.Args[1] + strings.TrimPrefix(request.URL.Path, "/backend"))
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	panic(http.Serve(listener, nil))
}
