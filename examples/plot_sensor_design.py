"""
Designing a multispectral sensor
================================

Which few broad bands tell the crops of Indian Pines apart? :class:`~skhsi.BandGroupSelector` merges
neighbouring bands into groups, and keeps the groups that the classes need.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from skhsi import BandGroupSelector, LpMKLClassifier
from skhsi.datasets import load_indian_pines

scene = load_indian_pines()
pixels, labels = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
X, X_test, y, y_test = train_test_split(
    pixels, labels, train_size=600, test_size=3000, stratify=labels, random_state=0
)
selectors = {count: BandGroupSelector(count, classes=True).fit(X, y) for count in (4, 6, 8, 12)}

# %%
# The design with six bands. This copy of the scene has no reliable wavelengths, so the axis counts
# its bands. With your own data, pass ``wavelengths`` and read ``wavelength_ranges_``.

_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
for first, last in selectors[6].band_ranges_:
    ax.axvspan(first - 0.5, last + 0.5, facecolor="0.85", edgecolor="white")
for label in 2, 8, 11, 14:
    ax.plot(X[y == label].mean(axis=0), label=scene.class_names[label])
ax.set(xlabel="band", ylabel="mean radiance (counts)", title="The six kept groups, in grey")
ax.legend()

# %%
# What does each design cost in accuracy? The split is random, which serves to compare designs but
# overstates the accuracy on new fields.


def accuracy(measure):
    model = LpMKLClassifier(C=32, probability=False, random_state=0).fit(measure(X), y)
    return model.score(measure(X_test), y_test)


def equal_widths(count):
    return lambda X: np.column_stack([run.mean(axis=1) for run in np.array_split(X, count, axis=1)])


counts = list(selectors)
_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.plot(counts, [accuracy(selectors[count].transform) for count in counts], "o-", label="selected")
ax.plot(counts, [accuracy(equal_widths(count)) for count in counts], "s-", label="equal widths")
ax.axhline(accuracy(lambda X: X), color="grey", linestyle="--", label="all 200 bands")
ax.set(xlabel="bands of the sensor", ylabel="overall accuracy", xticks=counts)
ax.legend()
plt.show()
