"""The rules that keep individuals out of reports, summaries and models."""

from collections.abc import Iterable
from typing import Self

# Statistics, centroids and prototypes of fewer rows disclose those rows' own values.
MIN_GROUP_SIZE = 5


class QuotingMessage(str):
    """A warning that quotes cells. Only the terminal shows it; files get its `redacted` form."""

    redacted: str

    def __new__(cls, text: str, redacted: str = "") -> Self:  # Unpickling sets `redacted` later.
        message = super().__new__(cls, text)
        message.redacted = redacted
        return message


def redact_messages(messages: Iterable[str]) -> list[str]:
    """Return `messages` without the cells that they quote."""
    return [text.redacted if isinstance(text, QuotingMessage) else text for text in messages]


def format_neutral_name(segment_id: int) -> str:
    """Return a segment name that says nothing about its members."""
    return f"Segment {segment_id}"
