"""A live stream has the bytes of a file."""

from fuzz.seeds.nettrace import seeds

__all__ = ["seeds"]
