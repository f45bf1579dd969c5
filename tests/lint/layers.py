"""usage: layers.py FOLDER...

Fails if folders or modules depend on each other in a circle, or if anything includes another tool's
files. A folder and the folders inside it are different layers.

A module is a .c file with the .h file of the same name. It depends on the modules that it includes,
and on those that define a function or a variable that it uses, whichever header declares that.
"""

import re
import sys
from pathlib import Path

# For each folder or module, those that it depends on, each with a sentence that says why.
Graph = dict[Path, dict[Path, str]]

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)
# clang-format leaves only these at the left margin: a function's head, and the braces around its body.
FUNCTION = re.compile(r"^(\w[^;{}=#]*?)\b([a-z_]\w*)\([^;{}]*\)\n\{\n(.*?)^\}", re.M | re.S)
VARIABLE = re.compile(r"^(?!static|extern|typedef)\w[\w ]* \**(\w+)(?:\[[^]]*\])?(?: =|;)", re.M)


class Source:
    def __init__(self, path: Path) -> None:
        text = path.read_text()
        code = COMMENT_OR_LITERAL.sub("", text)
        self.path, self.module = path, path.with_suffix("")
        self.includes = [Path(name) for name in re.findall(r'^\s*#\s*include\s+"([^"]+)"', text, re.M)
                         if Path(name).exists()]
        functions = FUNCTION.findall(code)
        self.exports = {name for head, name, _ in functions if "static" not in head.split()}
        self.exports |= set(VARIABLE.findall(code))
        self.mentions = set(re.findall(r"\b(\w+)\(", code))
        self.mentions |= set(re.findall(r"\w+", " ".join(re.findall(r"^extern .*", code, re.M))))
        # What is indented is a function's body or a table. A name after . or -> is a field.
        indented = "\n".join(re.findall(r"^\t.*", code, re.M))
        self.uses = set(re.findall(r"(?<![.\w])(?<!->)\w+", indented)) - {name for _, name, _ in functions}


def folder_graph(sources: dict[Path, Source]) -> Graph:
    graph: Graph = {}
    for path, source in sources.items():
        for header in source.includes:
            graph.setdefault(path.parent, {}).setdefault(header.parent, f"{path} includes {header.parent}/")
    return graph


def reachable(start: Path, edges: dict[Path, list[Path]]) -> dict[Path, Path]:
    """All that one or more steps lead to, each with the step before it on a shortest way."""
    came_from: dict[Path, Path] = {}
    queue = [start]
    for node in queue:
        for other in edges.get(node, []):
            if other not in came_from:
                came_from[other] = node
                queue.append(other)
    return came_from


def module_graph(sources: dict[Path, Source]) -> Graph:
    includes = {path: source.includes for path, source in sources.items()}
    definers: dict[str, list[Source]] = {}
    for source in sources.values():
        for name in source.exports:
            definers.setdefault(name, []).append(source)
    headers = {path: {path, *reachable(path, includes)} & sources.keys() for path in sources}
    graph: Graph = {}
    for path, source in sources.items():
        edges = graph.setdefault(source.module, {})
        for header in source.includes:
            edges.setdefault(header.with_suffix(""), f"{path} includes {header}")
        for name in sorted(source.uses & definers.keys()):
            # Two programs may use one name. It is the same function if both see one declaration.
            found = [definer for definer in definers[name]
                     if any(name in sources[header].mentions for header in headers[path] & headers[definer.path])]
            # There are several where a header is a template, and each file that includes it defines the function.
            if len(found) == 1:
                edges.setdefault(found[0].module, f"{path} uses {name} of {found[0].path}")
    return graph


def circles(graph: Graph, what: str) -> list[str]:
    """One message for each group whose members all depend on each other, with its shortest circle."""
    edges = {node: [other for other in others if other != node] for node, others in graph.items()}
    ways = {node: reachable(node, edges) for node in edges}
    groups = {frozenset(other for other in ways[node] if node in ways.get(other, {})) for node in edges}

    def circle_through(start: Path) -> list[str]:
        steps: list[str] = []
        node = start
        while node != start or not steps:
            steps.insert(0, graph[ways[start][node]][node])
            node = ways[start][node]
        return steps

    def describe(group: frozenset[Path]) -> str:
        shortest = min((circle_through(node) for node in sorted(group)), key=len)
        return "\n  ".join([f"{len(group)} {what} depend on each other in a circle, as here:", *shortest])

    return sorted(describe(group) for group in groups if group)


def problems(roots: list[str]) -> list[str]:
    sources = {path: Source(path) for root in roots for path in sorted(Path(root).rglob("*.[ch]"))}
    folders = folder_graph(sources)
    trespasses = [f"{why}, which belongs to another tool"
                  for folder, others in folders.items() for other, why in others.items()
                  if other.parts[0] not in ("common", folder.parts[0])]
    return trespasses + circles(folders, "folders") + circles(module_graph(sources), "modules")


if __name__ == "__main__":
    sys.exit("\n".join(problems(sys.argv[1:])) or 0)
