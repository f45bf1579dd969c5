#include "pt-export/timeline/system_code.h"

#include <fnmatch.h>
#include <stdio.h>

bool matches_any(const char *patterns, const char *text)
{
	for (size_t length; (length = strcspn(patterns, " "));
	     patterns += length + (patterns[length] == ' ')) {
		char pattern[64];

		if (*patterns != '*' && *patterns != *text)
			continue;
		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
		if (fnmatch(pattern, text, 0) == 0)
			return true;
	}
	return false;
}

static bool is_in(const struct labels *labels, const struct label *label, const char *object)
{
	return strcmp(labels_text(labels, label->object), object) == 0;
}

bool is_kernel_code(const struct labels *labels, const struct label *label)
{
	return is_in(labels, label, "[kernel]");
}

bool is_interpreter(const struct labels *labels, const struct label *label)
{
	return strcmp(labels_text(labels, label->name), "Interpreter") == 0;
}

/* Only its name tells a stub from the program. V8 marks its stubs. HotSpot has a hundred kinds, but
 * none has the punctuation of a method's name. Its interpreter stands for the methods that it runs.
 */
bool is_scripted_code(const struct labels *labels, const struct label *label)
{
	const char *name = labels_text(labels, label->name);

	if (label->kind != LABEL_FUNCTION || !is_in(labels, label, "[jit]") ||
	    starts_with(name, "[jit]+0x") ||
	    matches_any("Builtin:* BytecodeHandler:* Handler:* Stub:*", name))
		return false;
	return !labels->have_hotspot || strpbrk(name, ".:;") || is_interpreter(labels, label);
}

bool is_runtime_glue(const struct labels *labels, const struct label *label)
{
	if (is_in(labels, label, "[jit]"))
		return !is_scripted_code(labels, label);
	return matches_any(
		"_PyEval_Eval* _PyEval_Vector* PyEval_EvalCode _PyFunction_Vectorcall "
		"*PyObject_*Call* *PyObject_Vectorcall* *PyVectorcall_Call cfunction_* "
		"method_vectorcall* py_trampoline_* _Py*Call*_StackRef* _TAIL_CALL_* "
		"Builtins_CEntry* Builtins_Call* "
		"Builtins_Interpreter* Builtins_JS*Entry* Builtins_*Handler "
		"Builtin:CEntry* Builtin:Call* Builtin:Interpreter* Builtin:JS*Entry* BytecodeHandler:*",
		labels_text(labels, label->name));
}

bool is_nameless(const struct labels *labels, const struct label *label)
{
	return strstr(labels_text(labels, label->name), "+0x");
}

static bool is_standard_library(const char *name)
{
	/* C++ and Java put a result's type first. */
	const char *space = memrchr(name, ' ', strcspn(name, "(<:"));

	if (starts_with(name, "py::"))
		return strstr(name, "/lib/python3") && !strstr(name, "-packages/");
	return strstr(name, " node:") ||
	       matches_any(
		       "runtime[./]* sync[./]* time.* syscall.* internal/* os.* net.* std::* <std::* "
		       "net/http.(?Client).* net/http.(?Transport).* net/http.(?persistConn).* net/http.send "
		       "net/http.Get net/http.Post* "
		       "core::* <core::* alloc::* <alloc::* tokio::* <tokio::* mio::* "
		       "java.* jdk.* sun.* Ljava/* Ljdk/*",
		       space ? space + 1 : name);
}

bool is_system_code(const struct labels *labels, const struct label *label)
{
	return label->kind != LABEL_FUNCTION || is_kernel_code(labels, label) ||
	       is_in(labels, label, "[vdso]") || is_runtime_glue(labels, label) ||
	       matches_any(
		       "libc.so* libc-* libm.so* libpthread* libstdc++* libc++* libgcc_s* ld-* "
		       "libjemalloc* libtcmalloc* libjvm.so libjava.so libnio.so libnet.so libpython* python python[23]* "
		       "libnode* node",
		       path_last_part(labels_text(labels, label->object))) ||
	       is_standard_library(labels_text(labels, label->name));
}

bool is_start_up_frame(const char *name)
{
	return matches_any("_start __libc_start* start_thread clone clone3 __clone* libc.so.6+* "
			   "runtime.goexit*",
			   name);
}
