#include "tests/fuzz/decode_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_decode(fuzz_input((struct span){ data, size }), size);
	return 0;
}
