"""Everything before the agent starts. Skills come last, so that set-up is the same in both arms."""

import os
import re
import resource
import shutil
import signal
from pathlib import Path

from skilltrial_runner import package_copies, shell, workspace
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.installation import install_skills
from skilltrial_runner.trial import CannotStart, Json, TrialContext
from skilltrial_runner.workspace import NODE_PACKAGES, PACKAGES, PYTHON_PACKAGES

LOCAL_SEED = Path("/run/seed")  # In a pod, an init container seeds the working folder instead.
VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}")
UNLIMITED = resource.RLIM_INFINITY
SOFT_LIMITS = {
    resource.RLIMIT_NOFILE: 2**16,
    resource.RLIMIT_STACK: 8 * 2**20,
    resource.RLIMIT_CORE: 0,  # A core dump would count as a file that the agent produced.
    resource.RLIMIT_AS: UNLIMITED,
    resource.RLIMIT_CPU: UNLIMITED,
    resource.RLIMIT_DATA: UNLIMITED,
    resource.RLIMIT_FSIZE: UNLIMITED,
}


def prepare(trial: TrialContext, gateway: GatewayConnection) -> None:
    job = trial.job
    _forget_the_users_shell()

    def fetch(archives: list[Json]) -> list[tuple[str, bytes]]:
        return [(a["folder"], gateway.send("GET", f"/trial/archives/{a['digest']}")) for a in archives]

    if LOCAL_SEED.is_dir():
        workspace.copy_readable(LOCAL_SEED, Path.cwd())
    places = _prepare_as_root(trial, gateway) if job.get("asRoot") else []
    if withheld := job.get("withheldFiles"):
        package_copies.refuse(withheld)
    trial.files = workspace.unpack(fetched := fetch(job["archives"]))
    workspace.write(trial.files)
    if trial.kind == "grader":
        workspace.restore_folders_and_links(fetched)
    workspace.write({path: (text.encode(), False) for path, text in job["texts"].items()})
    for name, template in job["variables"].items():
        os.environ[name] = VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[2] or "", template)
    if os.environ.pop("SKILLTRIAL_PACKAGES", None):
        _use_packages()
    for number, script in enumerate(job["setup"], 1):
        finished = shell.run(script, "", {}, lambda: trial.started + job["timeoutSeconds"], 2000)
        if finished.code != 0:
            ending = "ran out of time" if finished.code is None else f"exited with {finished.code}"
            raise CannotStart("SetupFailed", f"set-up command {number} {ending}: {finished.stderr or finished.stdout}")
    if job.get("changes"):  # The agent's own program may import from its skills, so the tests find those too.
        return
    # An image or a set-up command may have brought a copy of the skill.
    for folder in {*workspace.COMMON_SKILL_FOLDERS, job["skillsFolder"]}:
        shutil.rmtree(folder, ignore_errors=True)
    Path(job["skillsFolder"]).mkdir(parents=True, exist_ok=True)
    trial.installed = install_skills(job, lambda archives: workspace.unpack(fetch(archives)))
    trial.files |= trial.installed
    if places:
        from skilltrial_runner import image_skills

        image_skills.copy_to(places, Path(job["skillsFolder"]))


def _prepare_as_root(trial: TrialContext, gateway: GatewayConnection) -> list[Path]:
    """Returns the folders in which the image's Dockerfile expects the skills."""
    from skilltrial_runner import filesystem, image_skills  # Other trials start sooner without these.

    job, places = trial.job, []
    os.environ["IS_SANDBOX"] = "1"  # Without it, Claude Code refuses to work unattended as root.
    if changes := job.get("changes"):
        workdir = Path.cwd()
        filesystem.apply_changes(changes, gateway)
        for folder in (*(archive["folder"] for archive in job["archives"]), "/logs/verifier"):
            filesystem.remove(Path(folder))  # The agent may have written tests or a reward of its own.
        workdir.mkdir(parents=True, exist_ok=True)
        os.chdir(workdir)
    else:
        trial.image_listing = filesystem.list_all()
        places = image_skills.clear(trial.image_listing, job.get("withheldNames", ()))
    for folder in ("/root", "/tmp", "/logs/agent", "/logs/verifier", "/logs/artifacts"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return places


def _use_packages() -> None:
    if not PACKAGES.is_dir():
        raise CannotStart("SetupFailed", "the packages that were installed for the skill are not in this sandbox")
    os.environ["PATH"] = f"{PYTHON_PACKAGES}/bin:{NODE_PACKAGES}/node_modules/.bin:{os.environ['PATH']}"


def _forget_the_users_shell() -> None:
    """A process inherits these besides its variables. `nohup` and `&` leave signals ignored."""
    os.umask(0o022)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for kind, wanted in SOFT_LIMITS.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (wanted if hard == UNLIMITED or 0 <= wanted <= hard else hard, hard))
