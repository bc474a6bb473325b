"""How long-running work tells of itself. This base class tells nobody."""

#: The stages in which positions are being counted off.
WORKING = ("scoring", "reading")


class Progress:
    def add(self, label: str, total: int) -> int:
        """Announce a piece of work of `total` positions, and return its handle."""
        return 0

    def update(self, handle: int, done: int, stage: str) -> None:
        """`stage` is one of: preparing, queued, scoring, reading, done."""

    def say(self, text: str) -> None:
        """A passing remark, which is not part of the result."""
