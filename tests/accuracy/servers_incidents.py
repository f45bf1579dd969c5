"""The incidents, and the truth about each. All names are regular expressions, searched for in one frame."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from accuracy.servers_record import Stage
from accuracy.servers_requests import (aiohttp_stage, go_backend_stage, nginx_upstream_stage, pool_stage, prepared_lock_stage,
                                       redis_expiry_stage, redis_fsync_stage, tokio_stage)
from accuracy.servers_stages import go_stage, java_stage, nginx_stage, node_stage, python_stage, redis_stage, row_lock_stage, sort_stage
from accuracy.verdict import RUNNING


@dataclass(frozen=True)
class Cause:
    phrases: tuple[str, ...]  # any of these is true
    frames: tuple[str, ...]  # each is on the slow call's path
    holder: str | None = None  # on the path of whoever held the call up
    timer: bool = False  # whether a timer ended the wait


@dataclass(frozen=True)
class Incident:
    name: str
    what: str
    stage: Callable[[], AbstractContextManager[Stage]]
    cause: Cause
    bystanders: Cause | None = None  # what it does to the load's requests, if that differs and can take as long
    threshold_ms: int = 50
    stages: tuple[str, ...] = ()  # with no trigger: where a victim may spend its time

    @property
    def server(self) -> "Server":
        return SERVERS[self.name.split("-")[0]]


@dataclass(frozen=True)
class Server:
    name: str
    trigger: str
    own_code: str | None = None  # the user's functions; by default, those that the server's program exports
    options: tuple[str, ...] = ()  # pt-export's


SERVERS = {
    "redis": Server("Redis", "`processCommand`"),
    "postgres": Server("PostgreSQL", "`query-start` to `query-done`"),
    "nginx": Server("nginx", "`ngx_http_process_request`"),
    "go": Server("Go", "`main.handle`", r"^main\."),
    "python": Server("Python", "`py::handle`", r"^py::(handle|checksum|\w+_(row|report|sessions|index))\b", ("--only-jit",)),
    "node": Server("Node", "`jit:handle`", r"\b(handle|checksum|dropSessions|validateName|parseUpload)\b", ("--only-jit",)),
    "jvm": Server("JVM", "`Service.handle`", r"\bService\.", ("--only-jit",)),
    "pool": Server("C++ pool", "", r"^(compact_index|checksum|handle)\b"),
    "aiohttp": Server("aiohttp", "", r"^py::(rebuild_index|checksum)\b", ("--only-jit",)),
    "tokio": Server("tokio", "", r"^service::"),
}


def running(*frames: str) -> Cause:
    return Cause((RUNNING,), frames)


def row_lock(holder: str) -> Cause:
    """The first in line waits for the holder's transaction, and the rest for the row."""
    return Cause(("db-lock",), ("heap_update|heap_lock_tuple|XactLockTableWait|LockTuple|LockAcquire|ProcSleep",), holder)


BUSY = "do $$ begin while clock_timestamp() < statement_timestamp() + '0.35 s' loop end loop; end $$"

INCIDENTS = [
    Incident("redis-keys", "KEYS on a million keys", partial(redis_stage, "keys *absent*", 1_000_000),
             running("keysCommand"), threshold_ms=20),
    Incident("redis-sleep", "DEBUG SLEEP", partial(redis_stage, "debug sleep 0.2"),
             Cause(("sleep",), ("debugCommand",), timer=True)),
    Incident("redis-fork", "BGSAVE forks a heap of 1 GB", partial(redis_stage, "bgsave", 250_000, 4000),
             running("redisFork|fork"), threshold_ms=3),
    Incident("postgres-lock-busy", "Ten updates wait for a row; its holder computes", partial(row_lock_stage, BUSY),
             row_lock("ExecuteDoStmt|plpgsql_"), threshold_ms=700),
    Incident("postgres-lock-sleep", "Ten updates wait for a row; its holder sleeps",
             partial(row_lock_stage, "select pg_sleep(0.35)"), row_lock("pg_sleep"), threshold_ms=700),
    Incident("postgres-sort", "A large sort", sort_stage, running("tuplesort_performsort|tuplesort_sort_memtuples|qsort")),
    Incident("nginx-gzip", "gzip of a large file", partial(nginx_stage, "/large.txt"), running("deflate")),
    Incident("nginx-regex", "A location's regex backtracks", partial(nginx_stage, "/" + "a" * 2500),
             running("regex_exec|pcre2?_(match|exec)")),
    Incident("go-mutex", "A goroutine holds a mutex", partial(go_stage, "/", before="/admin/rebuild"),
             Cause(("lock",), (r"main\.lookUp",), r"main\.rebuildIndex")),
    Incident("go-channel", "A goroutine holds a pool's only connection", partial(go_stage, "/", before="/admin/migrate"),
             Cause(("channel",), (r"main\.query",), r"main\.migrate")),
    Incident("go-gc", "An allocation must assist the collector", partial(go_stage, "/pages", once="/admin/fill"),
             Cause(("gc",), (r"main\.buildPages",))),
    Incident("go-compute", "A slow function", partial(go_stage, "/report"), running(r"main\.renderReport")),
    Incident("python-gil", "A thread holds the GIL", partial(python_stage, "/update", load="/row"),
             Cause(("gil",), ("py::(fetch|update)_row",), "py::rebuild_index")),
    Incident("python-gc", "A full collection", partial(python_stage, "/drop", once="/admin/fill"),
             Cause(("gc",), ("py::drop_sessions",)), Cause(("gil",), (), "py::drop_sessions")),
    Incident("python-compute", "A slow function", partial(python_stage, "/report"), running("py::render_report"),
             threshold_ms=100),
    Incident("node-gc", "A full collection", partial(node_stage, "/drop", once="/admin/fill"),
             Cause(("gc",), ("dropSessions",))),
    Incident("node-regex", "A regex backtracks", partial(node_stage, "/name"), running("validateName", "RegExp")),
    Incident("node-json", "JSON.parse of 27 MB", partial(node_stage, "/upload"), running("parseUpload", "Json"),
             threshold_ms=30),
    Incident("jvm-monitor", "A thread holds a monitor", partial(java_stage, "/entry", load="/entry", before="/admin/rebuild"),
             Cause(("monitor",), (r"Service\.lookUp",), r"Service\.rebuildIndex")),
    Incident("jvm-gc", "Another thread asks for a full collection", partial(java_stage, "/report", once="/admin/fill"),
             Cause(("gc", "safepoint"), (r"Service\.",))),
    Incident("redis-request-expiry", "A big key expires", redis_expiry_stage, running("activeExpireCycle"),
             threshold_ms=20, stages=("socket", "loop")),
    Incident("redis-request-fsync", "The log is synced", redis_fsync_stage, Cause(("io",), ("flushAppendOnlyFile",)),
             threshold_ms=20, stages=("socket", "loop", "own")),
    Incident("nginx-request-upstream", "An upstream is slow", nginx_upstream_stage, Cause(("upstream",), ()),
             stages=("upstream",)),
    Incident("postgres-request-lock", "A prepared statement waits for a row", prepared_lock_stage, row_lock("pg_sleep"),
             stages=("own",)),
    Incident("pool-request-queue", "Both workers have a long job", pool_stage, running("compact_index"), stages=("queue",)),
    Incident("node-request-loop", "A timer blocks the loop", partial(node_stage, "/", None, before="/admin/rebuild"),
             running("rebuildIndex"), stages=("socket", "loop")),
    Incident("aiohttp-request-loop", "A timer blocks the loop", aiohttp_stage, running("py::rebuild_index"),
             stages=("socket", "loop")),
    Incident("tokio-request-blocking", "A handler sleeps on its worker", tokio_stage,
             Cause(("sleep",), ("load_settings",), timer=True), Cause(("condition", "poll"), (), "load_settings"),
             stages=("own", "loop", "socket")),
    Incident("go-request-backend", "A backend is slow", go_backend_stage, Cause(("upstream",), (r"main\.askBackend",)),
             stages=("upstream",)),
    Incident("jvm-request-gc", "A full collection", partial(java_stage, "/", None, once="/admin/fill", before="/admin/collect"),
             Cause(("gc", "safepoint"), ()), stages=("socket", "queue", "loop", "own")),
]
