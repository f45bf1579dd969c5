#include "pt-export/stacks/runtimes.h"

#include "pt-export/stacks/endpoint.h"

static uint32_t v8_builtin_flags(const char *name)
{
	if (strstr(name, "InterpreterEnterAt") || strstr(name, "OnStackReplacement"))
		return CODE_RESUMES;
	/* Each call of V8's C++ runtime goes through CEntry, which jumps only to throw. */
	return strstr(name, "CEntry") ? CODE_THROWS : 0;
}

uint32_t runtime_code_flags(const char *name, bool is_jit)
{
	/* V8 generates its builtins and bytecode handlers when it is built, so they are in its
	 * file. */
	if (starts_with(name, "Builtins_") || starts_with(name, "Builtin:") ||
	    starts_with(name, "BytecodeHandler:"))
		return CODE_JIT | v8_builtin_flags(name);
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

static const char *name_at(const struct catalog *catalog, uint32_t location)
{
	return catalog_name(catalog, catalog_place(catalog, location)->name);
}

/* These functions are in OCaml's runtime/amd64.S. */
enum effect_step runtime_effect_step(const struct catalog *catalog, const struct edge *edge)
{
	const char *from = name_at(catalog, edge->from), *to = name_at(catalog, edge->to);
	bool is_indirect = edge->flags & EDGE_INDIRECT;

	if (!starts_with(from, "caml_") || (edge->kind != EVENT_JUMP && edge->kind != EVENT_CALL))
		return EFFECT_NONE;
	if (strcmp(from, "caml_runstack") == 0 && is_indirect)
		return edge->kind == EVENT_CALL ? EFFECT_START : EFFECT_FINISH;
	if (edge->kind == EVENT_CALL)
		return EFFECT_NONE;
	if (strcmp(from, "caml_resume") == 0 && is_indirect)
		return EFFECT_RESUME;
	if (strcmp(from, "caml_reperform") == 0)
		return EFFECT_PASS_ON;
	if (strcmp(from, "caml_perform") != 0 || strcmp(to, from) == 0)
		return EFFECT_NONE;
	return strcmp(to, "caml_apply3") == 0 ? EFFECT_PERFORM : EFFECT_UNHANDLED;
}
