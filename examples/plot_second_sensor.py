"""
Fusing a second sensor
======================

Give each sensor a view of its own, and the classifier learns how to weigh them, whatever their
units. Indian Pines has no lidar, so the heights here are **simulated** from the labels: a made-up
height for each class, plus noise. The gain shows the mechanism, and says nothing of real lidar.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from skhsi import LpMKLClassifier
from skhsi.datasets import load_indian_pines
from skhsi.kernels import Matern32
from skhsi.plots import KernelWeightsDisplay

scene = load_indian_pines()
pixels, labels = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
metres = np.array([0, 0.6, 2, 2, 2, 0.3, 5, 0.1, 0.4, 0.9, 0.7, 0.7, 0.7, 0.9, 18, 6, 10])
heights = metres[labels] * np.random.default_rng(0).lognormal(0, 0.4, len(labels))

X, X_test, y, y_test = train_test_split(
    np.column_stack([pixels, np.log(heights)]), labels, train_size=600, random_state=0
)

# %%
# ``"default"`` stands for the classifier's own views of those columns.

bands = slice(0, 200)
height = ("height", [200], Matern32(0.7))
model = LpMKLClassifier([("spectra", bands, "default"), height], random_state=0).fit(X, y)
spectral = LpMKLClassifier(random_state=0).fit(X[:, bands], y)

accuracies = {
    "height": LpMKLClassifier([height], random_state=0).fit(X, y).score(X_test, y_test),
    "spectra": spectral.score(X_test[:, bands], y_test),
    "both": model.score(X_test, y_test),
}

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.bar_label(left.barh(list(accuracies), list(accuracies.values())), fmt="{:.0%}", padding=3)
left.set(xlabel="overall accuracy on a random split", xlim=(0, 1.1))
KernelWeightsDisplay.from_estimator(model, ax=right)
plt.show()
