"""A real PostgreSQL's row lock."""

import re

from harness import export, rows, symbolized
from live import attached, need_check
from postgres import postgres


def test_a_query_that_waits_for_a_row_is_traced_to_the_backend_that_held_it():
    need_check("wake-ups")
    with postgres() as server, server.session() as holder, server.session() as waiter, server.session() as innocent:
        holder.ask("create table accounts as select 1 as id, 0 as balance")
        holder.ask("begin; update accounts set balance = 1")
        with attached(f"{waiter.pid},{holder.pid},{innocent.pid}", "--engine", "sample", "--trigger", "PortalRun",
                      "--slower-than", "20ms", "--keep-slowest", 2) as recorder:
            waiter.send("update accounts set balance = 2")
            while innocent.ask("select count(*) from pg_locks where not granted") != "1":
                pass
            innocent.send("select count(upper(repeat('x', 1000 + n % 2))) from generate_series(1, 20000) n")
            holder.ask("select numeric_send(factorial(9000)) is null")
            innocent.receive()
            holder.ask("commit")
            waiter.receive()
            stream = symbolized(recorder.stop())
    waits = [row for row in rows(export(stream, "--waits")) if "XactLockTableWait" in row["path"] and row["kind"] == "db-lock"]
    assert {(int(row["pid"]), int(row["waker_pid"])) for row in waits if row["cause"] == "thread"} == {(waiter.pid, holder.pid)}
    text = " ".join(export(stream, "--explain").decode().split())
    assert re.search(rf'waiting for a database lock.* woken by process {holder.pid} "postgres", '
                     r"which meanwhile was in .*numeric_fac", text), text
