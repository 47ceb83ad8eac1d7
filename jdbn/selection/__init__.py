"""Input selection by the maximal information coefficient."""

from jdbn.selection.icsmvc import ICSMVC, SelectedModel, SelectionInfo
from jdbn.selection.mic import mic, mic_matrix
from jdbn.selection.rules import OneOfEach, VertexCover

__all__ = [
    "ICSMVC",
    "OneOfEach",
    "SelectedModel",
    "SelectionInfo",
    "VertexCover",
    "mic",
    "mic_matrix",
]
