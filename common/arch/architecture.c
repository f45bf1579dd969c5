#include "common/arch/architecture.h"

#include <elf.h>
#include <fnmatch.h>

bool architecture_is_x86(const char *name)
{
	return strcmp(name, OWN_ARCHITECTURE) == 0 || strcmp(name, "x86") == 0 ||
	       fnmatch("i[3-6]86", name, 0) == 0;
}

const char *architecture_of_elf(unsigned machine)
{
	static const struct {
		unsigned machine;
		const char *name;
	} known[] = {
		{ EM_X86_64, OWN_ARCHITECTURE },
		{ EM_386, "i386" },
		{ EM_AARCH64, "aarch64" },
		{ EM_ARM, "arm" },
		{ EM_RISCV, "riscv" },
		{ EM_PPC64, "ppc64" },
		{ EM_PPC, "ppc" },
		{ EM_S390, "s390" },
		{ EM_MIPS, "mips" },
		{ EM_SPARCV9, "sparc64" },
		{ EM_LOONGARCH, "loongarch" },
		{ EM_BPF, "bpf" },
	};

	for (size_t i = 0; i < COUNT_OF(known); i++) {
		if (known[i].machine == machine)
			return known[i].name;
	}
	return "unknown";
}
