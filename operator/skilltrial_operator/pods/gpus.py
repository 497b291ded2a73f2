"""How many GPUs a profile's pod holds."""

import re

from kubernetes.utils import parse_quantity

from skilltrial.cluster.installation import Profile

# These are the names of NVIDIA's, AMD's and Intel's device plugins, with NVIDIA's shared and partitioned GPUs.
GPU_RESOURCE = re.compile(r"[^/]+/(p?gpu([.-]shared)?|mig-.+)|gpu\.intel\.com/(i915|xe)")


def gpus_of(profile: Profile) -> int:
    """A claim does not tell how many devices it stands for, so each counts as one unless the profile says more."""
    if profile.gpus is not None:
        return profile.gpus
    resources = profile.resources.get("requests", {}) | profile.resources.get("limits", {})
    devices = sum(int(parse_quantity(count)) for name, count in resources.items() if GPU_RESOURCE.fullmatch(name))
    return devices + len(profile.pod.get("resourceClaims", []))
