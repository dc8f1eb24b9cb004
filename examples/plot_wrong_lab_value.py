"""
Finding a wrong lab value
=========================

A fit predicts each lab value from the other samples, and names those that it cannot believe. The
data are **measured**: mid-infrared spectra of 21 mixtures, with their glucose by HPLC. We plant a
slipped decimal point in one value.
"""

import warnings

import matplotlib.pyplot as plt
from chemotools.datasets import load_fermentation_train
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_predict

from skhsi import MultitaskGPRegressor, SuspectWarning
from skhsi.campaigns import from_table

warnings.simplefilter("ignore", SuspectWarning)  # Each fit would name the value again.

spectra, lab = load_fermentation_train()
spectra = spectra.loc[:, 950:1550]  # In cm⁻¹: sugars absorb here, and the low end is noise.
names = [f"mixture {row + 1}" for row in lab.index]
table = lab.assign(sample=names).join(spectra.add_suffix(" cm-1"))
table.loc[7, "glucose"] *= 10

samples = from_table(table, "glucose", id="sample")
model = samples.fit()
suspects = samples.suspects(model)
print(suspects[["id", "kind", "value", "expected", "score", "gross"]].round(1))

# %%
# ``expected`` shows that the point slipped, and ``gross`` says that the fit went without the value.
# The other suspect is only an unusual scan, which stays in. PLS takes every value as given, so the
# one error spoils its predictions. Here each mixture is predicted from the other 20.

typed, true = table["glucose"], lab["glucose"]
models = {"skhsi": MultitaskGPRegressor(), "PLS": PLSRegression(5)}

_, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, (name, regressor) in zip(axes, models.items(), strict=True):
    predicted = cross_val_predict(regressor, samples.X, typed, cv=len(typed))
    ax.axline((0, 0), slope=1, color="grey", linewidth=1)
    ax.scatter(true, predicted)
    ax.scatter(true[7], predicted[7], color="C1", label=f"typed as {typed[7]:.1f}")
    error = root_mean_squared_error(true, predicted)
    ax.set(title=f"{name}: RMSE {error:.1f}", xlabel="true glucose")
axes[0].set_ylabel("predicted glucose")
axes[0].legend()
plt.show()
