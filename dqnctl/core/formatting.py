"""Prints numbers for people."""


def format_number(value: float) -> str:
    """With two decimals, or as many more as three significant digits take: 1,234.50, 0.00400, 1.00e-06."""
    return f"{value:#.3g}" if 0 < abs(value) < 1 else f"{value:,.2f}"
