import os

import pytest
from support.commands import output_of


@pytest.fixture(scope="session")
def clean_debian(tmp_path_factory):
    """A minimal Debian root. Tests copy it before they change it."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    root = tmp_path_factory.mktemp("debian")
    root.chmod(0o755)  # A plain user must be able to enter it.
    output_of("debootstrap", "--variant=minbase", "bookworm", root)
    output_of("chroot", root, "apt-get", "clean")
    return root
