// Spends its time in a function that has no frame, reached through an interface. It prints the stack
// of that function's caller, as the runtime sees it.
package main

import (
	"fmt"
	"runtime"
)

type worker interface{ leaf(n int) int }
type summer struct{}

//go:noinline
func (*summer) leaf(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum = sum*31 + i
	}
	return
}

//go:noinline
func inner(w worker) (sum int) {
	for i := 0; i < 1000; i++ {
		sum += w.leaf(100000)
	}
	callers := make([]uintptr, 16)
	for _, address := range callers[:runtime.Callers(1, callers)] {
		fmt.Println(runtime.FuncForPC(address - 1).Name())
	}
	return
}

//go:noinline
func outer(done chan int) {
	done <- inner(&summer{})
}

func main() {
	done := make(chan int)
	go outer(done)
	<-done
}
