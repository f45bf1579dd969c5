// Spans between two functions, of which `small` calls nothing and so has no stack check.
package main

import "time"

var sink int

//go:noinline
func small() { sink++ }

//go:noinline
func large() { time.Sleep(time.Millisecond) }

func main() {
	time.Sleep(200 * time.Millisecond)
	for i := 0; i < 21; i++ {
		small()
		large()
	}
}
