"""How long-running work reports its progress. This base class ignores it; `farm.cli.bars` displays it."""

#: The stages in which steps are being counted off.
WORKING = ("scoring", "reading")


class Progress:
    def doing(self, activity: str) -> None:
        """What is going on while there is nothing to count, such as "judging the runs"."""

    def add(self, label: str, total: int, size: str) -> int:
        """Announce work of `total` steps that take about equally long, and return its handle.

        `size` is for people, such as "58 tokens".
        """
        return 0

    def update(self, handle: int, done: int, stage: str) -> None:
        """`stage` is one of: preparing, queued, scoring, reading, done."""

    def runs_done(self, sweep_id: int, done: int, total: int) -> None:
        """How many of a sweep's runs have ended. It may be called often, with the same numbers."""

    def say(self, text: str) -> None:
        """A passing remark, which is not part of the result."""
