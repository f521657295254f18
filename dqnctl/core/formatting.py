"""Prints numbers for people."""


def clock(seconds: float | None) -> str:
    if seconds is None:
        return "-:--"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def format_number(value: float) -> str:
    """With two decimals, or as many more as three significant digits take: 1,234.50, 0.00400, 1.00e-06."""
    return f"{value:#.3g}" if 0 < abs(value) < 1 else f"{value:,.2f}"
