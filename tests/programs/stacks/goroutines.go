// Goroutines that wake each other, a stack that grows, and a recovered panic.
// See probe.h for what probe() prints.
package main

import "os"

// Printed at the end: a system call could move the goroutines to another thread, and the software
// engine's clocks do not order what different threads do.
var stacks = make([]byte, 0, 1024)

//go:noinline
func probe(stack string) {
	stacks = append(append(stacks, stack...), '\n')
}

//go:noinline
func receives(from chan int, stack string) {
	<-from
	probe(stack)
}

//go:noinline
func first(in, out chan int) {
	for round := 0; round < 3; round++ {
		receives(in, "first;receives")
		out <- round
	}
}

//go:noinline
func second(in, out chan int) {
	for round := 0; round < 3; round++ {
		receives(in, "second;receives")
		out <- round
	}
}

//go:noinline
func grows(depth int) byte {
	var room [512]byte
	if depth > 1 {
		room[depth] = grows(depth - 1)
	} else {
		probe("main;grows^200")
	}
	return room[depth/2]
}

//go:noinline
func panics() {
	panic("on purpose")
}

//go:noinline
func recovers() {
	defer func() { _ = recover() }()
	panics()
}

func main() {
	a, b, c := make(chan int), make(chan int), make(chan int)
	go first(a, b)
	go second(b, c)
	for round := 0; round < 3; round++ {
		a <- round
		receives(c, "main;receives")
		recovers()
		probe("main")
	}
	grows(200)
	probe("main")
	os.Stdout.Write(stacks)
}
