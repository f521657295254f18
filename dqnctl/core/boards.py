"""Which arrays of values are boards: their neighbouring cells belong together, as an image's pixels do."""

from dqnctl.core.spaces import Input

MIN_SIDE = 3
MAX_LEVELS = 32  # of whole numbers that are taken for kinds of piece; larger ranges are amounts
MAX_CHANNELS, MIN_IMAGE_SIDE = 4, 8


def has_grid(part: Input) -> bool:
    """Whether convolutions can be applied, if the user asks for them."""
    return part.kind == "values" and len(part.shape) in (2, 3)


def channels_first(part: Input) -> bool:
    """The channels are the axis that differs from a square's two sides, or else the shorter of the outer axes."""
    first, *middle, last = part.shape
    return bool(middle) and (middle == [last] != [first] or (middle != [first] and first < last))


def grid_shape(part: Input) -> tuple[int, int, int]:
    """Channels, height and width."""
    if len(part.shape) == 2:
        return 1, part.shape[0], part.shape[1]
    first, second, third = part.shape
    return (first, second, third) if channels_first(part) else (third, first, second)


def has_few_levels(part: Input) -> bool:
    return part.levels is not None and part.levels[1] - part.levels[0] < MAX_LEVELS


def is_board(part: Input) -> bool:
    """Kinds of piece or bytes on a grid, or an image of floats. A table of amounts, such as prices, is none."""
    if not has_grid(part):
        return False
    channels, *sides = grid_shape(part)
    if has_few_levels(part) or (part.dtype == "uint8" and channels <= MAX_CHANNELS):
        return min(sides) >= MIN_SIDE
    is_image_shaped = channels <= MAX_CHANNELS and min(sides) >= MIN_IMAGE_SIDE and max(sides) <= 2 * min(sides)
    return len(part.shape) == 3 and is_image_shaped
