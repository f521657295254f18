"""From observations to action values."""
