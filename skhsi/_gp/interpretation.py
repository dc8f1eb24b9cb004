"""What a fitted model says beside predictions: related traits, and the samples to measure next."""

import numpy as np
from sklearn.utils import gen_batches

from skhsi._gp.model import Model
from skhsi._gp.plan import batch_rows
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats, Ints

_ROWS_FOR_CORRELATIONS = 200


def task_correlations(model: Model) -> Floats:
    """The correlations between the tasks' noise-free values over the training spectra.

    Their covariance is that of the posterior means, plus the mean posterior covariance.
    """
    posterior, n_tasks = model.posterior, model.Y.shape[1]
    if n_tasks == 1:
        return np.ones((1, 1))
    X, means, covariances = subsampled(model.spectra, _ROWS_FOR_CORRELATIONS), [], []
    for rows in gen_batches(len(X), batch_rows(len(posterior.alpha), n_tasks, len(model.kernels))):
        cross, diagonals = model.support.kernels_with(model.kernels, X[rows])
        means.append(posterior.mean(cross) + model.prior_mean(X[rows]))
        covariances.append(posterior.row_covariances(cross, diagonals))
    noise_free = np.vstack(covariances).mean(axis=0) - posterior.B[-1]
    covariance = np.cov(np.vstack(means), rowvar=False, bias=True) + noise_free
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
    correlations = np.clip(covariance / np.outer(sd, sd), -1, 1)
    np.fill_diagonal(correlations, 1)
    return correlations


def most_informative(covariance: Floats, weight: Floats, count: int) -> Ints:
    """Pick rows one by one, each to remove the most variance from the others.

    Measuring row c lowers the variance of row j by C_jc² / C_cc, whatever the result, so a whole
    batch can be planned ahead. Its own variance is left out, or noise alone would attract a pick.

    Parameters
    ----------
    covariance : ndarray of shape (n, n)
        Of a measurement on each candidate. It is overwritten.
    weight : ndarray of shape (n,)
        How much each row's variance counts.
    count : int
    """
    chosen: list[int] = []
    for _ in range(count):
        variance = np.maximum(np.diag(covariance), 1e-12)
        reduction = np.einsum("j,jc,jc->c", weight, covariance, covariance) / variance
        reduction -= weight * variance
        reduction[chosen] = -np.inf
        best = int(np.argmax(reduction))
        chosen.append(best)
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(chosen, dtype=np.intp)
