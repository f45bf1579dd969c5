// Generic code, of which the compiler makes a copy for each shape of type.
package main

type Pool[T any] struct{ spare T }

var sum int

func count(id int) { println(id) }

//go:noinline
func (pool *Pool[T]) Take(id int) T {
	sum += id
	return pool.spare
}

//go:noinline
func Handle[T any](id int, value T) T {
	sum += id
	return value
}

func main() {
	Handle(1, 2)
	Handle(2, "text")
	(&Pool[int]{}).Take(3)
	(&Pool[string]{}).Take(4)
	count(sum)
}
