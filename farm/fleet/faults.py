"""Tells a fault of the infrastructure, which may pass, from an engine's own error, which would repeat."""

import errno
import os

from farm.errors import FarmError

_FULL_DISK = tuple(os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))

#: Tries that one piece of work gets before its runs end in error.
ATTEMPTS = 3


class InfrastructureFault(FarmError):
    """A lost worker or node, or a node that is short of something."""


def tells_of_full_disk(text: str) -> bool:
    """Engines and installers pass the system's words on, but not its error number."""
    return any(words in text for words in _FULL_DISK)
