"""A strict model of ETW, written from Microsoft's documents. docs/etw-model.md says what it does and does not show."""

from windows.model.etw import Etw
from windows.model.unconfirmed import Unconfirmed

__all__ = ["Etw", "Unconfirmed"]
