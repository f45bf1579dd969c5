#include "pt-record/trigger/target.h"

#include "pt-record/trigger/usdt.h"

struct site target_site_at(const struct target *target, uint64_t address)
{
	struct site site = site_of_function(address, CONVENTION_SYSTEM_V);

	site.role = target->role;
	return site;
}

bool target_is_probe(const struct target *target)
{
	return target->kind == TARGET_SYMBOL && !target->is_jit && usdt_is_name(target->name);
}

bool target_may_be_jit(const struct target *target)
{
	for (; target; target = target->until) {
		if (target->kind == TARGET_SYMBOL && !target->found_at_start)
			return true;
	}
	return false;
}

const char *target_remedy(const struct target *target)
{
	if (target->kind != TARGET_SYMBOL || target->found_at_start || target_is_probe(target) ||
	    strcmp(target->name, STOP_INDICATOR) == 0)
		return "";
	switch (starts_with(target->name, "py::") ? JIT_PYTHON : target->jit_runtime) {
	case JIT_JVM:
		return "; run `jcmd PID Compiler.perfmap` once the JVM is warm, then attach, and name a method as package.Class.method; it may be inlined (-XX:CompileCommand=dontinline,Class::method prevents that), not compiled yet, or compiled again since";
	case JIT_NODE:
		return "; start the program with `node --perf-basic-prof --interpreted-frames-native-stack`; a function may be inlined (--no-turbo-inlining prevents that), or not compiled yet";
	case JIT_PYTHON:
		return "; start the program with `python -X perf` (3.12 or later), which names a function at its first call, as py::function or py::Class.method";
	case JIT_UNKNOWN:
		break;
	}
	return target->is_jit
		       ? "; the runtime must write a perf map or a jitdump (`jcmd PID Compiler.perfmap`, `node --perf-basic-prof`, `python -X perf`), and a function may be inlined, or not compiled yet"
		       : "";
}

void target_destroy(struct target *target)
{
	while (target) {
		struct target *until = target->until;

		free(target->name);
		free(target->symbol);
		free(target->version);
		free(target->file);
		map_free(&target->examined);
		free(target);
		target = until;
	}
}
