/* Runs SQLite, and prints what backtrace() finds at some of its allocations. With an argument it
 * only visits those points. */
#include <execinfo.h>
#include <stdlib.h>

#include "probe.h"

int sqlite3_open(const char *path, void **database);
int sqlite3_exec(void *database, const char *sql, void *callback, void *argument, char **error);
void *__libc_malloc(size_t size);

static volatile int watching, quiet;

OPAQUE static void witness(void)
{
	void *returns[256];
	int count = quiet ? 0 : backtrace(returns, 256);

	while (count--)
		printf("%p%c", returns[count], count ? ' ' : '\n');
}

void *malloc(size_t size)
{
	static unsigned calls;

	if (watching && calls++ % 2 == 0) {
		watching = 0;
		witness();
		watching = 1;
	}
	return __libc_malloc(size);
}

int main(int argc, char **argv)
{
	void *database;

	quiet = argv[argc - 1] != argv[0];
	witness();
	watching = 1;

	int failed =
		sqlite3_open(":memory:", &database) ||
		sqlite3_exec(
			database,
			"create table t(a integer primary key, b text unique, c);"
			"create table log(entry); create index by_c on t(c, b);"
			"create trigger logs after update on t begin"
			"  insert into log values(json_object('was', old.b)); end;"
			"with recursive n(i) as (select 1 union all select i + 1 from n limit 30)"
			"  insert into t select i, printf('%05d', i * 7919 % 1000), i % 7 from n;"
			"update t set b = b || 'x' where c in (select c from t where a < 3);"
			"select c, group_concat(b), rank() over (order by count(*)) from t"
			"  left join log on entry like '%' || b group by c order by 2;"
			"alter table t rename column c to d; analyze;",
			NULL, NULL, NULL);

	watching = 0;
	return failed;
}
