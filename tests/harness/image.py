"""Builds the Dockerfile without a Docker engine or a registry, on a Debian base made from packages."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from harness.node import PAUSE_IMAGE
from harness.tools import CACHE, REPOSITORY, cluster_kind, debian_files

IMAGE = "localhost/skilltrial:test"
TRIAL_IMAGE, SMALL_IMAGE = f"{IMAGE}-trial", f"{IMAGE}-small"
TARGETS = {SMALL_IMAGE: "trial", TRIAL_IMAGE: "trial-agents", IMAGE: "services"}
USERS_IMAGE, USERS_CONTEXT = "localhost/users-own:test", Path(__file__).with_name("users_image")
BASE = "localhost/skilltrial-base:slim-bookworm"
BUILDAH = ["buildah", "--root", str(CACHE / "containers"), "--storage-driver", "overlay"]
# The build trusts the certificates that this machine trusts, as it must behind a proxy.
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# Debian's slim images have none of these, and install none.
SLIM = """for name in doc info locale man; do
    rm -r /usr/share/$name; echo "path-exclude /usr/share/$name/*" >> /etc/dpkg/dpkg.cfg.d/slim
done"""


def buildah(*arguments):
    done = subprocess.run([*BUILDAH, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"buildah {arguments[0]} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout.strip()


def build_base():
    container = buildah("from", "scratch")
    buildah("add", container, debian_files(), "/")
    buildah("config", "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("run", "--isolation", "chroot", container, "sh", "-ec", SLIM)
    buildah("commit", "--rm", container, BASE)


def build_busybox():
    """It stands in for the public busybox image, and holds each pod's namespaces."""
    container = buildah("from", "scratch")
    buildah("add", container, "/bin/busybox", "/bin/busybox")
    buildah("run", "--isolation", "chroot", container, "/bin/busybox", "--install", "-s", "/bin")
    buildah("config", "--env", "PATH=/bin", "--cmd", "sleep infinity", container)
    buildah("commit", "--rm", container, PAUSE_IMAGE)


def build(name, base, context, *arguments):
    buildah(
        *("build", "--isolation", "chroot", "--pull-never", "--tag", name, "--build-arg", f"BASE={base}"),
        *("--volume", f"{CERTIFICATES}:{CERTIFICATES}:ro", *arguments, context),
    )


def inputs_digest():
    """Of everything that a build can see."""
    shipped = [line[1:] for line in (REPOSITORY / ".dockerignore").read_text().split() if line.startswith("!")]
    tops = [*(REPOSITORY / name for name in (*shipped, "Dockerfile")), USERS_CONTEXT, Path(__file__)]
    files = sorted(path for top in tops for path in (top, *top.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    listing = [(str(path.relative_to(REPOSITORY)), path.read_bytes()) for path in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def export(names, layout):
    """Buildah's own export to an OCI layout always compresses, which takes minutes."""
    blobs, pushed, manifests = layout / "blobs/sha256", layout / "pushed", []
    blobs.mkdir(parents=True)
    for name in names:
        buildah("push", "--disable-compression", name, f"dir:{pushed}")
        manifest = (pushed / "manifest.json").read_bytes()
        digest = hashlib.sha256(manifest).hexdigest()
        (blobs / digest).write_bytes(manifest)
        for blob in pushed.glob("[0-9a-f]" * 64):
            blob.replace(blobs / blob.name)
        descriptor = {"mediaType": json.loads(manifest)["mediaType"], "digest": f"sha256:{digest}"}
        manifests.append(descriptor | {"size": len(manifest), "annotations": {"io.containerd.image.name": name}})
    shutil.rmtree(pushed)
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))


def build_layout():
    """The images in one OCI layout, which holds each layer once. It is kept until what they are built from changes."""
    folder = CACHE / "layouts" / inputs_digest()
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        (partial := folder.with_name("partial")).mkdir(parents=True)
        present = buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()
        for name, make in ((BASE, build_base), (PAUSE_IMAGE, build_busybox)):
            if name not in present:
                make()
        # With layers, the images share their first, and no large one is stored twice.
        for name, target in TARGETS.items():
            build(name, BASE, REPOSITORY, "--layers", "--target", target)
        build(USERS_IMAGE, PAUSE_IMAGE, USERS_CONTEXT)
        export([*TARGETS, USERS_IMAGE, PAUSE_IMAGE], partial)
        buildah("rm", "--all")  # An interrupted build leaves its containers, which hold on to their images.
        buildah("rmi", *TARGETS, USERS_IMAGE)
        buildah("rmi", "--prune")
        partial.rename(folder)
    return folder


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True, check=True).stdout
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive, check=True)
    return folder


def build_release(commit, source):
    """The name of an earlier release's image, and a file that a node can import it from."""
    name, archive = f"localhost/skilltrial:{commit}", CACHE / f"release-{commit}.tar"
    if not archive.exists():
        (partial := archive.with_suffix(".partial")).unlink(missing_ok=True)
        build(name, BASE, source, "--target", "agents")
        buildah("push", name, f"docker-archive:{partial}:{name}")
        buildah("rmi", name)
        partial.rename(archive)
    return name, archive


if __name__ == "__main__" and cluster_kind() == "nested":
    build_layout()
