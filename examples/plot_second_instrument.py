"""
Moving to a second instrument
=============================

A calibration often reads wrong on another instrument or in another set-up. skhsi tests each batch
for such a shift, and a few lab values from the new batch correct much of it. The data are
**measured**, and their change is one of set-up: 21 mixtures were scanned at the bench, and then a
fermentation was scanned on-line, while 34 samples of it went to the lab.
"""

import matplotlib.pyplot as plt
import numpy as np
from chemotools.datasets import load_fermentation_test, load_fermentation_train

from skhsi import predict_table
from skhsi.campaigns import check_model, from_table


def as_table(spectra):
    """The range in which sugars absorb, under names that give the unit."""
    return spectra.loc[:, 950:1550].add_suffix(" cm-1")


spectra, lab = load_fermentation_train()
bench = lab.join(as_table(spectra))

spectra, lab = load_fermentation_test()
online = as_table(spectra)[:-3]  # The last three scans are blank.
hours = np.linspace(0, lab["time"].max(), len(online))  # They have no times: assume even steps.

old = from_table(bench, "glucose").fit()
before = predict_table(old, online)
print("Shifted from the bench's spectra:", before.attrs["shifted"])

# %%
# Add five of the lab's samples, spread over the run, as a second table. Then check both models on
# the other 29. These come from the same run as the five, so a later run may fare worse.

nearest = np.abs(hours - lab[["time"]].to_numpy()).argmin(axis=1)
analysed = lab[["glucose"]].join(online.iloc[nearest].reset_index(drop=True))
five = lab.index % 7 == 2

both = from_table([bench, analysed[five]], "glucose").fit()
after = predict_table(both, online)
for name, model in {"Bench only": old, "With five more": both}.items():
    scores = check_model(model, analysed[~five]).scores.iloc[0]
    print(f"{name}: RMSE {scores['RMSE']:.1f}, bias {scores['bias']:.1f}")

_, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
ax.plot(hours, before["glucose"], color="0.7", linewidth=0.7, label="bench only")
ax.plot(hours, after["glucose"], color="C0", linewidth=0.7, label="with five more")
ax.plot(lab["time"][~five], lab["glucose"][~five], "o", color="black", label="lab, held out")
ax.plot(lab["time"][five], lab["glucose"][five], "*", color="C1", markersize=15, label="the five")
ax.set(xlabel="hours", ylabel="glucose")
ax.legend()
plt.show()
