// A method and a plain function, to be named after stripping.
package main

type Ledger struct{ total int }

//go:noinline
func (ledger *Ledger) Book(amount int) { ledger.total += amount }

//go:noinline
func handle(ledger *Ledger) { ledger.Book(2) }

func main() {
	ledger := &Ledger{}
	handle(ledger)
	println(ledger.total)
}
