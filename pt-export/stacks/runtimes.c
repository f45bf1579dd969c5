#include "pt-export/stacks/runtimes.h"

#include "common/util/text.h"
#include "pt-export/stacks/endpoint.h"

uint32_t runtime_code_flags(const char *name, bool is_jit)
{
	/* V8 generates its builtins and bytecode handlers when it is built, so they are in its
	 * file. Each call of its C++ runtime goes through CEntry, which jumps only to throw. */
	if (starts_with(name, "Builtins_") || starts_with(name, "Builtin:"))
		return CODE_JIT | (strstr(name, "CEntry") ? CODE_THROWS : 0);
	if (strcmp(name, "_Unwind_RaiseException") == 0)
		return CODE_SEARCHES_FRAMES;
	if (!is_jit)
		return strstr(name, "vframeArrayElement") && strstr(name, "unpack_on_stack")
			       ? CODE_REBUILDS_FRAME
			       : 0;
	if (strcmp(name, "Interpreter") == 0)
		return CODE_INTERPRETER;
	if (strcmp(name, "UncommonTrapBlob") == 0 || strcmp(name, "DeoptimizationBlob") == 0)
		return CODE_DEOPTIMIZES;
	return 0;
}
