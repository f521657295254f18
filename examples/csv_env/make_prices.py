"""Writes prices.csv: made-up hourly prices, with an evening peak and a midday dip that depends on the sun."""

from pathlib import Path

import numpy as np

generator, hours = np.random.default_rng(0), np.arange(24)
lines = ["day,hour,price"]
for day in range(80):
    sun, peak = generator.uniform(0, 60), generator.uniform(10, 70)
    prices = 70 - sun * np.exp(-(((hours - 12) / 3) ** 2)) + peak * np.exp(-(((hours - 19) / 2) ** 2))
    prices += generator.normal(0, 8, 24) - 15 * (hours < 6)
    lines += [f"{day},{hour},{price:.2f}" for hour, price in enumerate(prices)]
Path(__file__).with_name("prices.csv").write_text("\n".join(lines) + "\n")
