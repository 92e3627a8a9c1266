"""The pages' colours, as #rrggbb."""

import colorsys

# Blue and orange come first: they stay apart under every common kind of colour blindness.
DISTINCT = ("#3d8bdb", "#f2963a", "#3fb68b", "#c772c9", "#e0605e", "#d4c03f", "#49c3d6", "#8a7be0")
BLUE, ORANGE, GREEN, PINK, RED, YELLOW, CYAN, VIOLET = DISTINCT
GREY = "#c3c9d2"
SLATE = "#7d93ad"
SAND = "#d6c397"

GOLDEN_TURN = 0.381966  # steps of this share of the colour wheel never come back near a recent hue
LIGHTNESSES = (0.58, 0.48, 0.66)
SATURATION = 0.55


def nth_colour(position: int) -> str:
    """As many colours as are asked for, each unlike the ones just before it."""
    if position < len(DISTINCT):
        return DISTINCT[position]
    lightness = LIGHTNESSES[position % len(LIGHTNESSES)]
    channels = colorsys.hls_to_rgb(position * GOLDEN_TURN % 1, lightness, SATURATION)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
