"""Builds the platform wheel: the Python client, the programs, their libraries and their licences.

Usage: build.py FOLDER PROGRAM...
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
NOTICE = """\
convd is under the MIT licence. The libraries in convd.libs are Debian's or Ubuntu's builds, renamed
by auditwheel, and each is under its own terms: see its package's file in this folder, and the texts
in common-licenses. They are linked dynamically, so you may replace them. To get the source of one,
run `apt-get source SOURCE=VERSION` on the system that built it, or see that system's archive.

LIBRARY PACKAGE SOURCE VERSION
"""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def tool(module: str, *arguments: str | Path) -> None:
    run(sys.executable, "-m", module, *arguments)


def only(folder: Path, pattern: str = "*") -> Path:
    (found,) = folder.glob(pattern)
    return found


def build_unrepaired(work: Path, programs: list[Path]) -> Path:
    """The client's own wheel, with the programs and their commands added."""
    source = work / "source"
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT / "clients/python", source, ignore=leftovers)
    tool("build", "--wheel", "--no-isolation", "--outdir", work / "pure", source)
    tool("wheel", "unpack", "--dest", work / "tree", only(work / "pure"))
    tree = only(work / "tree")
    shutil.copytree(HERE / "convd_bin", tree / "convd_bin", ignore=leftovers)
    for program in programs:
        run("strip", "-o", tree / "convd_bin" / program.name, program)

    metadata = only(tree, "*.dist-info")
    commands = "".join(f"{program.name} = convd_bin:{program.name}\n" for program in programs)
    (metadata / "entry_points.txt").write_text(f"[console_scripts]\n{commands}")
    platform = sysconfig.get_platform().replace("-", "_")
    text = (metadata / "WHEEL").read_text().replace("Purelib: true", "Purelib: false")
    (metadata / "WHEEL").write_text(text.replace("none-any", f"none-{platform}"))
    tool("wheel", "pack", "--dest-dir", work, tree)
    return only(work, "*.whl")


def add_licences(tree: Path, programs: list[Path]) -> None:
    """Takes each bundled library's terms from the package that it came from."""
    lines = run(ROOT / "deploy/library-packages.sh", *programs).splitlines()
    owners = dict(line.split() for line in lines)
    folder = only(tree, "*.dist-info") / "licenses/bundled"
    (folder / "common-licenses").mkdir(parents=True)
    notice = NOTICE
    for library in sorted((tree / "convd.libs").iterdir()):
        package = owners[re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)]
        form = "${source:Package} ${source:Version}\n"
        source = run("dpkg-query", "--show", "--showformat", form, package).splitlines()[0]
        notice += f"{library.name} {package} {source}\n"
        terms = Path("/usr/share/doc", package, "copyright").read_bytes()
        (folder / package).write_bytes(terms)
        for text in Path("/usr/share/common-licenses").iterdir():
            if f"common-licenses/{text.name}".encode() in terms:
                shutil.copyfile(text, folder / "common-licenses" / text.name)
    (folder / "NOTICE").write_text(notice)


def main(folder: Path, programs: list[Path]) -> None:
    # auditwheel looks for patchelf on the path.
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        unrepaired = build_unrepaired(work, programs)
        tool("auditwheel", "repair", "-z", "0", "--wheel-dir", work / "repaired", unrepaired)
        tool("wheel", "unpack", "--dest", work / "final", only(work / "repaired"))
        add_licences(only(work / "final"), programs)
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.glob("convd-*.whl"):
            old.unlink()
        tool("wheel", "pack", "--dest-dir", folder, only(work / "final"))
    print(only(folder, "convd-*.whl"))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(program) for program in sys.argv[2:]])
