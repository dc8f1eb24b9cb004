"""
A grid search over kernels
==========================

The default kernels need no search. Your own may: their views and length scales are parameters like
any other in scikit-learn, named ``view__transformer__...`` and ``view__kernel__...``.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split

from skhsi import BandGroupTransformer, LpMKLClassifier
from skhsi.datasets import load_indian_pines
from skhsi.kernels import Matern32, SquaredExponential

scene = load_indian_pines()
large = np.isin(scene.labels, [2, 3, 10, 11, 12])  # Five kinds of corn and soybean.
X, X_test, y, y_test = train_test_split(
    scene.cube[large], scene.labels[large], train_size=400, random_state=0
)

view = ("coarse", BandGroupTransformer(20, standardize=True), SquaredExponential())
grid = {
    "coarse__kernel": [SquaredExponential(), Matern32()],
    "coarse__kernel__length_scale": [1.5, 3, 6, 12, 24],
    "coarse__transformer__n_groups": [10, 30],
}
search = GridSearchCV(LpMKLClassifier([view], C=100, probability=False), grid, cv=3).fit(X, y)
print(search.best_params_)

# %%
# The best score of a search is optimistic, so test the winner on other pixels. Test the defaults
# too.

print(f"Searched: {search.score(X_test, y_test):.1%}")
print(f"Defaults: {LpMKLClassifier(random_state=0).fit(X, y).score(X_test, y_test):.1%}")

results = pd.DataFrame(search.cv_results_["params"]).set_axis(["kernel", "scale", "groups"], axis=1)
results["kernel"] = [type(kernel).__name__ for kernel in results["kernel"]]
results["accuracy"] = search.cv_results_["mean_test_score"]

_, ax = plt.subplots(figsize=(8, 4), layout="constrained")
for (kernel, n_groups), rows in results.groupby(["kernel", "groups"]):
    ax.semilogx(rows["scale"], rows["accuracy"], "o-", label=f"{kernel}, {n_groups} groups")
scales = grid["coarse__kernel__length_scale"]
ax.set_xticks(scales, map(str, scales))
ax.minorticks_off()
ax.set(xlabel="length scale", ylabel="cross-validated accuracy")
ax.legend()
plt.show()
