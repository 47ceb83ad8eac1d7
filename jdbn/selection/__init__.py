"""Input selection by the maximal information coefficient."""

from jdbn.selection.mic import mic, mic_matrix

__all__ = ["mic", "mic_matrix"]
