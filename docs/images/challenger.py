"""Draws challenger.png, the picture in the README."""

from pathlib import Path

from matplotlib import pyplot as plt

import linkwise as lw

fit = lw.glm("cbind(damage, 6 - damage) ~ temp", lw.datasets.challenger(), family="binomial")
figure, ax = plt.subplots(figsize=(6.4, 3.7), layout="constrained")
fit.plot("temp", ax=ax, at={"temp": [28, 84]})
ax.axvline(31, color="#D55E00", linewidth=1, linestyle="--")
ax.text(31.7, 0.08, "Challenger's launch,\nforecast at 31 °F", color="#A84400", fontsize="small")
ax.set(xlabel="Temperature at launch (°F)", ylabel="Probability that an O-ring is damaged")
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=120)
