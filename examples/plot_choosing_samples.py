"""
Choosing samples for the lab
============================

You have scanned 150 leaves, the lab has measured 8, and you can pay for 8 more.
:meth:`~skhsi.MultitaskGPRegressor.suggest_samples` picks those that should most improve the
predictions for the rest. The leaves are **simulated**, and the first 8 are all pale, as if from
one visit early in the season.
"""

import leaves
import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import root_mean_squared_error

from skhsi import MultitaskGPRegressor

spectra, traits = leaves.simulate(300)
chlorophyll = traits["chlorophyll"].to_numpy()
X, X_test, y, y_test = spectra[:150], spectra[150:], chlorophyll[:150], chlorophyll[150:]
measured = np.flatnonzero(y < 30)[:8]
candidates = np.setdiff1d(np.arange(len(X)), measured)

model = MultitaskGPRegressor().fit(X[measured], y[measured])
suggested = candidates[model.suggest_samples(X[candidates], 8)]
print("Send these leaves:", suggested)

# %%
# Compare that choice with 15 random ones, on leaves that no model has seen. The suggestion lowers
# the *expected* error, so a lucky draw can beat it.


def error_after(extra):
    rows = np.concatenate([measured, extra])
    refitted = MultitaskGPRegressor().fit(X[rows], y[rows])
    return root_mean_squared_error(y_test, refitted.predict(X_test))


rng = np.random.default_rng(0)
at_random = [error_after(rng.choice(candidates, 8, replace=False)) for _ in range(15)]

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
scores = PCA(2, random_state=0).fit_transform(X)
left.scatter(*scores.T, color="lightgrey", label="scanned")
left.scatter(*scores[measured].T, color="black", label="measured")
left.scatter(*scores[suggested].T, color="C1", marker="*", s=150, label="suggested")
left.set(xlabel="first principal component", ylabel="second principal component")
left.legend()
right.plot(sorted(at_random), "o", color="grey", label="8 more at random")
right.axhline(error_after(suggested), color="C1", label="the 8 suggested")
right.set(xlabel="random draws, best first", ylabel="RMSE of chlorophyll (µg/cm²)", xticks=[])
right.set_ylim(bottom=0)
right.legend()
plt.show()
