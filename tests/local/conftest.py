import pytest

from harness import podman as podman_service


@pytest.fixture
def podman():
    with podman_service.running() as podman:
        yield podman
        assert podman.containers() == []
