"""Colours. None carries meaning alone: gradients also differ by direction, width and label."""

LAYER_COLOURS = ["#1F5FA8", "#0B7A63", "#7A4A9E", "#8A6A00", "#3F4A5A", "#A23B72"]
