"""
A scarce trait helped by a cheap one
====================================

Carotenoids are known for 8 leaves, and chlorophyll for 100. One model learns both, so the scarce
trait borrows from the cheap one. The leaves are **simulated**, with pigments that rise together.
An unrelated trait would not help.
"""

import leaves
import matplotlib.pyplot as plt
import numpy as np

from skhsi import MultitaskGPRegressor
from skhsi.plots import BandRelevanceDisplay, PredictionIntervalDisplay

spectra, traits = leaves.simulate(200)
X, X_new = spectra[:100], spectra[100:]
Y, Y_new = traits[:100].copy(), traits[100:]
Y.loc[8:, "carotenoids"] = np.nan  # NaN means not measured.

alone = MultitaskGPRegressor().fit(X, Y[["carotenoids"]])
together = MultitaskGPRegressor().fit(X, Y)
print(f"Learned correlation of the traits: {together.task_correlations_[0, 1]:.2f}")

# %%
# Each bar is a 90% interval for a new leaf, in µg/cm².

_, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharex=True, sharey=True, layout="constrained")
for ax, model, name in zip(axes, [alone, together], ["alone", "with chlorophyll"], strict=True):
    mean = model.predict(X_new)[:, 0]
    lower, upper = model.predict_interval(X_new, coverage=0.9)
    PredictionIntervalDisplay.from_predictions(
        Y_new["carotenoids"], mean, lower[:, 0], upper[:, 0], ax=ax
    )
    ax.set(xlabel="simulated carotenoids", ylabel=f"predicted {name}")

# %%
# Check that the model relies on the wavelengths where pigments absorb, below 750 nm.

BandRelevanceDisplay.from_estimator(together, wavelengths=leaves.WAVELENGTHS)
plt.show()
