"""A skill may be published as a package under any name. An image that installed it would give it to the baseline."""

from collections.abc import Collection
from pathlib import Path

from skilltrial_runner.trial import CannotStart

DIGESTS = Path("/opt/packages/digests")  # The build has listed the packages' files here, as sha256sum does.


def refuse(withheld: Collection[str]) -> None:
    """The skill changes more often than its packages, so it is compared here and not in the build."""
    digests = {digest.encode() for digest in withheld}
    for line in DIGESTS.read_bytes().splitlines() if DIGESTS.exists() else ():
        digest, _, path = line.partition(b"  ")
        if digest in digests:
            copy = (
                f"{path.decode(errors='replace')} is a copy of one of the skill's files, which the baseline would get"
            )
            raise CannotStart("SetupFailed", f"{copy}: take its package out of the requirements")
