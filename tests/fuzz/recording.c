#include "tests/fuzz/decode_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_decode(fuzz_sealed_input(data, size), size / 2);
	return 0;
}
