"""usage: layers.py FOLDER...

Fails if source folders include each other in a circle, or if anything includes another tool's files.
A folder and the folders inside it are different layers.
"""

import graphlib
import re
import sys
from pathlib import Path

# For each folder, the folders that it includes, each with one file that does so.
Includes = dict[Path, dict[Path, Path]]


def read_includes(roots: list[str]) -> Includes:
    includes: Includes = {}
    for source in sorted(path for root in roots for path in Path(root).rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s+"([^"]+)"', source.read_text(), re.M):
            if Path(name).exists() and Path(name).parent != source.parent:
                includes.setdefault(source.parent, {}).setdefault(Path(name).parent, source)
    return includes


def problems(includes: Includes) -> list[str]:
    found = [f"{source} includes {other}/, which belongs to another tool"
             for folder, others in includes.items() for other, source in others.items()
             if other.parts[0] not in ("common", folder.parts[0])]
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        found.append("folders include each other in a circle:" + "".join(
            f"\n  {includes[folder][other]} includes {other}/" for folder, other in zip(circle, circle[1:])))
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(read_includes(sys.argv[1:]))) or 0)
