"""
From field spectra to a trait map
=================================

Fit on a table of leaves, and map a georeferenced scene. Both are **simulated**, and each pixel is a
single leaf's spectrum, so the map is better than that of a real canopy would be.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import leaves
import matplotlib.pyplot as plt
import numpy as np
import rasterio

import skhsi
from skhsi.plots import MapDisplay

X, traits = leaves.simulate(80)
model = skhsi.SpectralModel(skhsi.MultitaskGPRegressor(), wavelengths=leaves.WAVELENGTHS)
model.fit(X, traits)

# %%
# Make a scene of 36 plots of new leaves, crossed by a track of bare ground. Like many real scenes,
# it stores reflectance as whole numbers, and says so in a tag.

X_plots, truth = leaves.simulate(36, seed=1)
plot_of_pixel = np.arange(36).reshape(6, 6).repeat(8, axis=0).repeat(8, axis=1)
cube = X_plots[plot_of_pixel]
cube[:, 23:25] = np.linspace(0.1, 0.4, cube.shape[-1])

folder = TemporaryDirectory()
scene, output = Path(folder.name, "scene.tif"), Path(folder.name, "map.tif")
grid = {"crs": "EPSG:32616", "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4_480_000)}
with rasterio.open(scene, "w", width=48, height=48, count=X.shape[1], dtype="int16", **grid) as tif:
    tif.write(np.round(cube.transpose(2, 0, 1) * 10_000))
    tif.descriptions = [f"{wavelength} nm" for wavelength in leaves.WAVELENGTHS]
    tif.update_tags(reflectance_scale_factor=10_000)

# %%
# One call matches the bands and the scale, and writes each trait with its standard deviation.

report = skhsi.predict_image(model, scene, output, progress=False)
print(f"{report.n_mapped} pixels, {report.unlike_share:.0%} unlike the training spectra")

# %%
# The model gives even the track a chlorophyll content, in µg/cm². A second file marks such pixels.
# To leave them out of the map, pass ``min_ndvi=0.3``.

_, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
chlorophyll = MapDisplay.from_file(output, "chlorophyll", ax=axes[0, 0])
MapDisplay.from_file(output, "chlorophyll_std", ax=axes[0, 1])
MapDisplay.from_file(output.with_name("map_unlike.tif"), ax=axes[1, 0])
axes[1, 0].get_legend().remove()
axes[1, 0].set_title("Unlike the training spectra, in orange")
axes[1, 1].scatter(truth["chlorophyll"], chlorophyll.values[4::8, 4::8].ravel())
axes[1, 1].axline((40, 40), slope=1, color="grey")
axes[1, 1].set(title="The plots' centres", xlabel="simulated chlorophyll", ylabel="mapped")
folder.cleanup()
plt.show()
