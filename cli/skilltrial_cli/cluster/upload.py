"""Gathers the files that a cluster needs to measure local skills."""

from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError, printable
from skilltrial.suite import Suite, read_suite
from skilltrial.suite.files import File, Tree, is_private, read_tree
from skilltrial.suite.repositories import history_of, repositories_in
from skilltrial.suite.skills import is_hidden
from skilltrial.suite.task_folders import distinct_subjects
from skilltrial_cli.cluster.referenced import with_referenced

TOP = "local"
ENVIRONMENTS = ("environment", "evals/environment", "evals/harbor/*/environment")


def gather(path: Path, datasets: tuple[str, ...]) -> tuple[Tree, list[str], dict[str, str]]:
    """The files, each skill's folder among them, and why any other skill cannot be read."""
    files: dict[str, File] = {}
    referenced: dict[Path, File] = {}
    places, errors, stands_for = [], {}, path
    for folder, root in distinct_subjects([path]):
        real_root = root.resolve()
        try:
            suite = read_suite(folder, root, datasets)
            own = _own_files(suite, folder.resolve(), real_root)
        except InputError as error:
            errors[printable(folder)] = printable(error)
            continue
        # A skill alone keeps its folder's name, which stands in for a missing one.
        inner = Path(real_root.name) if folder == root else folder.relative_to(root)
        stands_for = real_root.parent if folder == root else real_root
        referenced |= suite.settings.borrowed
        places.append(place := printable((TOP / inner).as_posix()))
        files |= _borrowed(suite, folder, real_root, place) | {f"{place}/{name}": file for name, file in own.items()}
    if referenced:
        files, places = with_referenced(files, places, TOP, stands_for, referenced)
    return Tree(files), places, errors


def _own_files(suite: Suite, folder: Path, root: Path) -> dict[str, File]:
    """The files in a skill's folder. Of skilltrial's outputs there, only those that serve as dataset or input."""
    left_out: dict[str, Path] = {}
    broken_links: list[str] = []
    files = read_tree(folder, root, is_private, left_out, broken_links=broken_links)
    # An upload holds no links, so the cluster could not tell that such an input is missing.
    if link := next((link for link in broken_links if is_hidden(folder / link.partition("/")[0])), None):
        raise InputError(f"{folder / link}: is a link to nothing, or to a folder above itself")
    files |= _only_for_builds(suite, folder, root)
    for source in (*suite.datasets, *sorted(suite.named_inputs)) if left_out else ():
        if source.is_relative_to(folder):
            place = PurePosixPath(printable(source.relative_to(folder).as_posix()))
            files |= {str(place / name): file for name, file in read_tree(source, root, is_private).items()}
    for source in (source for source in sorted(suite.named_inputs) if source.is_relative_to(folder)):
        files |= _histories(source, folder, root, named=source.relative_to(folder))
    return files


def _only_for_builds(suite: Suite, folder: Path, root: Path) -> dict[str, File]:
    """A context may hold files that nothing else does, such as a repository's history. They decide its image's name."""
    wanted = {entry for context in suite.contexts.values() for entry in context.files.items()}
    steps = {step for name, _ in wanted for step in name.split("/")}
    files: dict[str, File] = {}
    for top in (top for pattern in ENVIRONMENTS for top in folder.glob(pattern)) if wanted else ():
        found = read_tree(top, root, lambda path: is_private(path) and path.name not in steps, keeps_own_outputs=True)
        place = printable(top.relative_to(folder).as_posix())
        files |= {f"{place}/{name}": file for name, file in found.items() if (name, file) in wanted}
    return files


def _histories(source: Path, folder: Path, root: Path, named: Path) -> dict[str, File]:
    """Those of the repositories within an input, under the path by which it is `named`."""
    work_trees = repositories_in(source, read_tree(source, root, is_private), folder)
    return {
        printable((named / prefix / name).as_posix()): file
        for prefix, work_tree in work_trees.items()
        for name, file in history_of(work_tree).items()
    }


def _borrowed(suite: Suite, folder: Path, root: Path, place: str) -> dict[str, File]:
    """What its cases take from outside its folder: companions beside it, and datasets and inputs above it."""
    files: dict[str, File] = {}
    for name in suite.settings.companions:
        if (companion := folder.resolve().parent / name).is_dir():
            beside = f"{place.rpartition('/')[0]}/{name}"
            files |= {
                f"{beside}/{n}": file
                for n, file in read_tree(companion, root.parent, is_private, broken_links=[]).items()
            }
    # These go as they are, so that the cluster decides what each arm gets as this machine would.
    for source in sorted(suite.named_inputs | suite.case_sources):
        if source.is_relative_to(root) and not source.is_relative_to(folder.resolve()):
            named = PurePosixPath(TOP, printable(source.relative_to(root).as_posix()))
            files |= {str(named / name): file for name, file in read_tree(source, root, is_private).items()}
            files |= _histories(source, folder.resolve(), root, named=TOP / source.relative_to(root))
    return files
