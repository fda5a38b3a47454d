"""Write the example data. All of it is synthetic: `python configs/data/generate.py` makes the same files again."""

from pathlib import Path

import numpy as np
import pandas as pd

random, folder = np.random.default_rng(0), Path(__file__).parent

# Two interleaved spirals.
arm, turn = random.integers(2, size=2000), np.sqrt(random.uniform(0.05, 1, 2000)) * 3 * np.pi
x, y = turn * [np.cos(turn + np.pi * arm), np.sin(turn + np.pi * arm)] + random.normal(0, 0.75, (2, 2000))
spirals = pd.DataFrame({"x": x, "y": y, "arm": np.array(["inner", "outer"])[arm]})
spirals.round(3).to_csv(folder / "spirals.csv", index=False)

# A crop's yield, with a text column, empty cells and one gross error in twenty.
rain, warmth, soil = random.uniform(200, 900, 800), random.uniform(8, 28, 800), random.integers(3, size=800)
tonnes = 2 + 6 * np.exp(-(((rain - 600) / 250) ** 2) - ((warmth - 19) / 8) ** 2) + 0.7 * soil
tonnes += random.normal(0, 0.2, 800) + (random.random(800) < 0.05) * random.uniform(3, 8, 800)
rain[random.random(800) < 0.01] = np.nan
crops = pd.DataFrame(
    {"rain": rain, "warmth": warmth, "soil": np.array(["sand", "clay", "loam"])[soil], "yield": tonnes}
)
crops.round(2).to_csv(folder / "crops.csv", index=False)

# Random DNA. Half of the strings hold a motif twice.
letters, has_motif = random.choice(list("ACGT"), (400, 50)), random.random(400) < 0.5
for row in np.flatnonzero(has_motif):
    for start in random.integers(18, size=2) + [0, 25]:
        letters[row, start : start + 7] = list("TATAAGC")
motifs = pd.DataFrame({"sequence": map("".join, letters), "kind": np.where(has_motif, "motif", "background")})
motifs.to_csv(folder / "motifs.csv", index=False)
