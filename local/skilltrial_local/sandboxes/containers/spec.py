"""What the engine is asked to create: a container with no network, no privilege and nothing of this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.model.containers import ROOT_CAPABILITIES
from skilltrial.ports import HOME
from skilltrial_local.sandboxes.bubblewrap import WRITABLE_BYTES
from skilltrial_local.sandboxes.containers.building import Image
from skilltrial_local.sandboxes.containers.engine import ContainerEngine, Json
from skilltrial_local.sandboxes.containers.reaper import OWNER_LABEL
from skilltrial_local.sandboxes.containers.recipes import PROXY_VARIABLES
from skilltrial_runner.watchdog import MAX_PROCESSES

AGENT_ID = 10001
# The runner's watchdog ends a trial at its limits, and says why. The kernel's bounds lie above those.
MAX_THREADS = 4 * MAX_PROCESSES
SPARE_BYTES = 256 * 2**20


class Confinement(NamedTuple):
    engine: ContainerEngine
    owner: str
    mebibytes: int

    def config(self, image: Image, command: list[str], writable: Sequence[str] = (), user: int = AGENT_ID) -> Json:
        """An image's volumes would be writable and have no limit, so they are covered like the `writable` folders."""
        folders = sorted({*writable, *image.volumes})
        memory = self.mebibytes * 2**20 + SPARE_BYTES + WRITABLE_BYTES * (len(folders) + 1)  # Their files are in it.
        return {
            "Image": image.id,
            "Entrypoint": command[:1],
            "Cmd": command[1:],
            "User": f"{user}:{user}",
            "WorkingDir": "/",
            "Hostname": "trial",
            "Env": [f"{name}=" for name in PROXY_VARIABLES],  # Podman would pass on its own, with their passwords.
            "Labels": {OWNER_LABEL: self.owner},
            "Healthcheck": {"Test": ["NONE"]} if image.has_health_check else None,
            "StopSignal": "SIGKILL",  # Podman would wait ten seconds for a first process that ignores any other.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            "HostConfig": {
                "NetworkMode": "none",
                "ExtraHosts": ["trial:127.0.0.1"],
                "IpcMode": "private",
                "ReadonlyRootfs": True,
                # Podman would make /var/tmp writable.
                "Tmpfs": {"/var/tmp": "ro"} | dict.fromkeys(folders, self._folder_options()),
                "ShmSize": WRITABLE_BYTES,
                "CapDrop": ["ALL"],
                "CapAdd": [] if user else ["DAC_OVERRIDE"],  # Without it, root cannot read other users' files.
                "SecurityOpt": ["no-new-privileges"],
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": MAX_THREADS,
                "Init": False,  # The runner must be the first process.
                "AutoRemove": True,
                "LogConfig": {"Type": "none"},  # Its stdout is the trial's traffic, token and all.
            },
        }

    def root_config(self, image: Image, command: list[str]) -> Json:
        """Root may write anywhere, and a volume starts with what the image holds there."""
        config = self.config(image, command, [HOME, "/tmp"], user=0)
        writable = {"ReadonlyRootfs": False, "Tmpfs": {}, "CapAdd": ROOT_CAPABILITIES}
        return config | {"HostConfig": config["HostConfig"] | writable}

    def _folder_options(self) -> str:
        """Empty, and the agent's own. Podman would fill it from the image, and has another word for the owner."""
        own = "notmpcopyup,U" if self.engine.is_podman else f"uid={AGENT_ID},gid={AGENT_ID}"
        return f"rw,exec,nosuid,nodev,size={WRITABLE_BYTES},mode=0755,{own}"
