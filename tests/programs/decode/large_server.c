/* Sixteen workers answer queries from their own SQLite tables, and count them under one lock. Near
 * the end, one request runs a report with that lock held. usage: large_server REQUESTS REPORT_ROWS
 * TABLE_ROWS */
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#define WORKERS 16
#define KEEP __attribute__((noinline))

struct worker {
	pthread_t thread;
	sqlite3 *database;
	long answer;
	int number;
};

static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;
static long total, request_count, report_rows, table_rows;

static void query(struct worker *worker, const char *format, long value)
{
	char *text = sqlite3_mprintf(format, value);
	sqlite3_stmt *statement;

	if (sqlite3_prepare_v2(worker->database, text, -1, &statement, NULL) != SQLITE_OK)
		abort();
	while (sqlite3_step(statement) == SQLITE_ROW)
		worker->answer += sqlite3_column_int(statement, 0);
	sqlite3_finalize(statement);
	sqlite3_free(text);
}

KEEP void run_report(struct worker *worker)
{
	query(worker,
	      "with recursive n(i) as (select 1 union all select i + 1 from n where i < %ld) "
	      "select sum(length(printf('%%d', i))) from n",
	      report_rows);
	worker->answer++;
}

KEEP void count_request(struct worker *worker, long request)
{
	pthread_mutex_lock(&totals_lock);
	if (worker->number == 3 && request == request_count - request_count / 20)
		run_report(worker);
	total += worker->answer;
	pthread_mutex_unlock(&totals_lock);
}

KEEP void handle(struct worker *worker, long request)
{
	long key = (request * 7919 + worker->number) % 97;

	query(worker, "select sum(price) from orders where customer = %ld", key);
	query(worker, "update orders set price = price %% 1000 + 1 where id = %ld", key * 5 + 1);
	if (request % 4 == 0)
		query(worker,
		      "select price from orders where customer = %ld order by price limit 3", key);
	count_request(worker, request);
	worker->answer = 0;
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	if (sqlite3_open(":memory:", &worker->database) != SQLITE_OK)
		abort();
	query(worker, "create table orders(id integer primary key, customer, price)", 0);
	query(worker,
	      "with recursive n(i) as (select 1 union all select i + 1 from n where i < %ld) "
	      "insert into orders select i, i %% 97, i * 31 %% 1000 from n",
	      table_rows);
	query(worker, "create index by_customer on orders(customer)", 0);
	for (long request = 0; request < request_count; request++)
		handle(worker, request);
	return NULL;
}

int main(int argc, char **argv)
{
	static struct worker workers[WORKERS];

	if (argc != 4)
		return 2;
	request_count = strtol(argv[1], NULL, 10);
	report_rows = strtol(argv[2], NULL, 10);
	table_rows = strtol(argv[3], NULL, 10);
	sqlite3_config(SQLITE_CONFIG_MULTITHREAD);
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
	for (int i = 0; i < WORKERS; i++) {
		workers[i].number = i;
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	}
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i].thread, NULL);
	printf("%ld\n", total);
}
