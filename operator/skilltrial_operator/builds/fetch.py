"""The first step of a build Job: `fetch URL FOLDER [ARGUMENT...]` gets its context from the operator."""

import http.client
import sys
import tarfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from skilltrial.suite.dockerfiles import Dockerfile, declarations

SECONDS = 300
RETRY_SECONDS = 3


def fetch(url: str, folder: Path, arguments: list[str]) -> None:
    """It waits for an operator that is restarting. The administrator's `arguments` are declared in every stage."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        try:
            with direct.open(url, timeout=SECONDS) as body, tarfile.open(fileobj=body, mode="r|") as archive:
                archive.extractall(folder)  # The operator has made it, of regular files with relative names.
                body.read()  # This raises if the archive was cut short between two files.
            break
        except (
            urllib.error.URLError,
            http.client.HTTPException,
            tarfile.ReadError,
            ConnectionError,
            TimeoutError,
        ) as e:
            if isinstance(e, urllib.error.HTTPError) and e.code < 500:
                sys.exit(f"the operator does not have this build's files ({e}); create the resource again")
            print(f"waiting for the operator: {e}", flush=True)
            time.sleep(RETRY_SECONDS)
    dockerfile = folder / "Dockerfile"
    declared = declarations(arguments)
    dockerfile.write_bytes(Dockerfile(dockerfile.read_bytes().decode()).portable_text(declared).encode())


if __name__ == "__main__":
    fetch(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
