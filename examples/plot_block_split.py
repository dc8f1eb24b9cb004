"""
Crop classification with a split by blocks
==========================================

A random split tests pixels that border training pixels, and so measures how well a model knows
fields that it has seen. Holding out whole blocks comes closer to the accuracy on new ground. Here
both splits of Indian Pines train on 600 pixels and test the same ones.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from skhsi import LpMKLClassifier
from skhsi.datasets import load_indian_pines
from skhsi.metrics import accuracy_report
from skhsi.model_selection import SpatialBlockKFold
from skhsi.spatial import LocalMeans, cube_to_samples

scene = load_indian_pines()
means = LocalMeans()
X, y, coordinates = cube_to_samples(scene.cube, scene.labels, means)

splitter = SpatialBlockKFold()
far, held_out = next(splitter.split(X, y, groups=coordinates))
rng = np.random.default_rng(0)
anywhere = rng.choice(len(y), 600, replace=False)
test = np.setdiff1d(held_out, anywhere)
splits = {"Random pixels": anywhere, "Blocks held out": rng.choice(far, 600, replace=False)}

# %%
# Giving the blocks to ``fit`` makes it choose C and calibrate its probabilities for new ground.

blocks = splitter.blocks(coordinates)
colours = {"labelled": "0.9", "training": "black", "right": "C0", "wrong": "C1"}
figure, axes = plt.subplots(1, 2, figsize=(9, 5.4), layout="constrained")
for ax, (name, train) in zip(axes, splits.items(), strict=True):
    model = LpMKLClassifier(spatial=means, random_state=0)
    model.fit(X[train], y[train], groups=None if train is anywhere else blocks[train])
    predicted = model.predict(X[test])
    report = accuracy_report(y[test], predicted, class_names=scene.class_names)

    role = np.zeros(len(y))
    role[train], role[test] = 1, np.where(predicted == y[test], 2, 3)
    image = np.full(scene.labels.shape, np.nan)
    image[tuple(coordinates.T)] = role
    ax.imshow(image, cmap=ListedColormap(list(colours.values())), interpolation="nearest")
    ax.set(title=f"{name}: {report.overall:.0%} right", xticks=[], yticks=[])
key = [plt.Rectangle((0, 0), 1, 1, color=colour) for colour in colours.values()]
figure.legend(key, list(colours), loc="outside lower center", ncols=4, frameon=False)
plt.show()

# %%
# The report of the block split shows which classes fail. This is one fold of five: to report an
# accuracy, run them all, as :doc:`the benchmark </results_classification>` does.

print(report)
