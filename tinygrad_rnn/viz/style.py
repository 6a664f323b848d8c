"""Colours. None carries meaning alone: gradients also differ by direction, width and label."""

import colorsys

FONT = "DejaVu Sans,Verdana,sans-serif"
PAPER = "#FFFFFF"
INK = "#1B1F27"
FORWARD = "#4A5263"
GRADIENT = "#C8401A"
ATTENTION = "#6A4A9E"
FAINT = "#9AA1AD"
INPUT_FILL = "#F1F2F4"
LOSS_FILL, LOSS_LINE = "#FDF1D3", "#B98A14"
# Cool and dark, so that none is taken for the gradient's red by any kind of colour vision.
LAYER_COLOURS = ["#1F5FA8", "#0B6B6B", "#6A4A9E", "#3F4A5A"]
LINE_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00"]  # Okabe and Ito's


def layer_colour(number: int) -> str:
    return LAYER_COLOURS[number % len(LAYER_COLOURS)]


def tint(colour: str, strength: float = 0.1) -> str:
    """The colour mixed with white."""
    channels = (int(colour[i : i + 2], 16) for i in (1, 3, 5))
    return "#" + "".join(f"{round(255 - strength * (255 - channel)):02X}" for channel in channels)


def for_dark_paper(colour: str) -> str:
    """The same hue with light and dark swapped, between the dark theme's paper and its ink."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*(int(colour[i : i + 2], 16) / 255 for i in (1, 3, 5)))
    darkest = 0.09
    channels = colorsys.hls_to_rgb(hue, darkest + (1 - darkest) * (1 - lightness) ** 0.85, 0.8 * saturation)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)
