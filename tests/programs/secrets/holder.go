// Keeps two lines of its input in its heap and on its stack, and works on them until it is killed.
package main

import (
	"crypto/sha256"
	"fmt"
)

func main() {
	var text, line string
	var data [64]byte
	fmt.Scan(&text, &line)
	fmt.Println("ready")
	for {
		copy(data[copy(data[:], text):], line)
		sha256.Sum256(data[:])
	}
}
