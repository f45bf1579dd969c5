// Handles a request every few milliseconds, each on a goroutine of its own. One of them is slow.
package main

import (
	"sort"
	"time"
)

//go:noinline
func rebuildIndex() {
	keys := make([]int, 1000)
	for end := time.Now().Add(200 * time.Millisecond); time.Now().Before(end); {
		for i := range keys {
			keys[i] = i * 7919 % len(keys)
		}
		sort.Ints(keys)
	}
}

//go:noinline
func handle(path string) {
	if path == "/reindex" {
		rebuildIndex()
	}
}

func serve(path string) {
	done := make(chan bool)
	go func() {
		handle(path)
		done <- true
	}()
	<-done
}

func main() {
	for i := 0; i < 20; i++ {
		serve("/cart")
		time.Sleep(5 * time.Millisecond)
	}
	serve("/reindex")
}
