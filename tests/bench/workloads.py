"""Long runs of real programs, recorded by the software engine and kept for the next run."""

import functools
import re
import subprocess
from pathlib import Path

from harness import ROOT, build_program, run

NAMES = ("sqlite3", "python3", "cc1", "threads")
LARGE_PROGRAMS = ("clang", "chromium", "rustc")

SQL = """
create table orders(id integer primary key, customer text, item integer, price real, note text);
create table items(id integer primary key, name text, weight real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)
  insert into items select i, printf('item %d', i * 7919 % 10007), (i * 31 % 977) / 10.0 from n;
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
  insert into orders select i, printf('customer %05d', i * 48271 % 9973), i * 16807 % 2000 + 1,
    (i * 69621 % 99991) / 100.0, hex(i * i) from n;
create index by_customer on orders(customer, price);
select customer, sum(price * weight) total from orders join items on items.id = item
  group by customer order by total desc limit 3;
select count(*) from (select rank() over (partition by item order by price) r from orders) where r < 3;
update orders set note = replace(note, '33', 'x') where note like '%33%';
delete from orders where id % 7 = 0;
select length(json_group_array(json_object('id', id, 'note', note))) from orders where item < 500;
"""

# Parses, rewrites and compiles the standard library, a different module each time.
PYTHON = """
import ast, json, pathlib, sys
budget = int(sys.argv[1])
for path in sorted(pathlib.Path(ast.__file__).parent.glob("**/*.py")):
    text = path.read_text(errors="replace")
    if len(text) > 15000:
        continue
    tree = ast.parse(text)
    compile(ast.unparse(tree), str(path), "exec")
    json.loads(json.dumps(sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})))
    budget -= len(text)
    if budget < 0:
        break
"""


def command(name: str, work: Path, scale: float = 1) -> list[str]:
    """At scale 1, each of NAMES gives 25 MB of trace or more at the normal resolution."""
    if name == "sqlite3":
        return ["sqlite3", ":memory:", SQL.format(rows=int(6_000 * scale))]
    if name == "python3":
        return ["/usr/bin/python3", "-S", "-c", PYTHON, str(int(70_000 * scale))]
    if name == "threads":
        program = build_program("decode/threads.cpp", "-O2", "-pthread")
        return [str(program), str(max(1, int(45 * scale)))]
    if name == "clang":
        (work / "hello.c").write_text('#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n')
        return ["clang", "-c", str(work / "hello.c"), "-o", "/dev/null"]
    # These two are reached through a script or a proxy, whose code is not what is to be measured.
    if name == "chromium":
        return ["/usr/lib/chromium/chromium", "--version"]
    if name == "rustc":
        return [run("rustc", "--print", "sysroot").stdout.decode().strip() + "/bin/rustc", "--version"]
    source = work / "input.i"
    run("gcc", "-E", "-D_GNU_SOURCE", "-I", ROOT, ROOT / "common/perf_data/indexing.c", "-o", source)
    cc1 = run("gcc", "-print-prog-name=cc1").stdout.decode().strip()
    return [cc1, "-quiet", "-fpreprocessed", "-O2", str(source), "-o", "/dev/null"]


@functools.cache
def recording(name: str, work: Path, scale: float = 1, options: tuple[str, ...] = ("--full-execution",)) -> Path:
    path = work / (re.sub(r"\W+", "-", " ".join([name, str(scale), *options])) + ".ptrec")
    if run("pt-record", "verify", path, status=None).returncode != 0:
        path.unlink(missing_ok=True)
        run("pt-record", "run", "--engine", "software", *options, "-o", path, "--", *command(name, work, scale),
            stdout=subprocess.DEVNULL)
    return path


def trace_size(path: Path) -> int:
    """Bytes of PT packets."""
    return int(re.findall(rb"\((\d+) bytes\)", run("pt-record", "info", path).stdout)[-1])
