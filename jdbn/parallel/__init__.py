"""One function over many members, in the way that suits the device."""

from jdbn.parallel.members import Members, each, member
from jdbn.parallel.runner import Runner, map

__all__ = ["Members", "Runner", "each", "map", "member"]
