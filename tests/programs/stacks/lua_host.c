/* Runs Lua that calls back into C: from the interpreter, from compiled traces, after errors and in
 * a coroutine. Each probe prints the C functions of ours that are open. */
#include <luajit-2.1/lauxlib.h>
#include <luajit-2.1/lualib.h>

#include "probe.h"

static const char script[] =
	"local function fail(depth)\n"
	"  if depth == 0 then raise() end\n"
	"  return fail(depth - 1) + 1\n"
	"end\n"
	"local sum = 0\n"
	"for i = 1, 300 do\n"
	"  for j = 1, 100 do sum = sum + (j % 7 == 0 and 1 or i) end\n"
	"  if i % 10 == 0 then pcall(fail, 3) end\n"
	"  if i % 25 == 0 then pcall(call_back, function() error('x') end) end\n"
	"  if i % 50 == 0 then check('main;run;*;check') end\n"
	"end\n"
	"call_back(function()\n"
	"  pcall(fail, 1)\n"
	"  check('main;run;*;call_back;*;check')\n"
	"end)\n"
	"local next_value = coroutine.wrap(function()\n"
	"  while true do check('main;run;*;check') coroutine.yield() end\n"
	"end)\n"
	"for i = 1, 3 do next_value() end\n"
	"fail(2)\n";

OPAQUE static int check(lua_State *lua)
{
	probe(lua_tostring(lua, 1));
	return 0;
}

OPAQUE static int raise_error(lua_State *lua)
{
	luaL_error(lua, "raised");
	return 0;
}

OPAQUE static int call_back(lua_State *lua)
{
	lua_call(lua, 0, 0);
	return 0;
}

OPAQUE static void run(lua_State *lua)
{
	if (luaL_dostring(lua, script))
		probe("main;run");
	NO_TAIL_CALL();
}

int main(void)
{
	lua_State *lua = luaL_newstate();

	luaL_openlibs(lua);
	lua_register(lua, "check", check);
	lua_register(lua, "raise", raise_error);
	lua_register(lua, "call_back", call_back);
	run(lua);
	run(lua);
	probe("main");
	return 0;
}
