"""The Gaussian process against other libraries, naive formulas and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from skhsi import MultitaskGPRegressor
from skhsi._gp.inputs import TrainingData
from skhsi._gp.objective import Objective
from skhsi._gp.task_matrices import Mixing
from skhsi._gp.warp import Warp
from skhsi._utils.log import Progress
from skhsi._utils.pairs import Pairs
from skhsi._views.grams import TunableKernels
from skhsi._views.prior import TermPrior
from skhsi.kernels import Linear, NeuralNetwork, SquaredExponential

PLAIN = {"inference": "likelihood", "warp": False}


def standardised(Y):
    return (Y - np.nanmean(Y, axis=0)) / np.nanstd(Y, axis=0)


def test_one_task_agrees_with_scikit_learn(mixtures):
    X, Y = mixtures(50)
    X, X_new, y = X[:40], X[40:], Y[:40, 0]
    ours = MultitaskGPRegressor([SquaredExponential()], **PLAIN).fit(X, y)
    kernel = ours.task_covariances_.item() * RBF(ours.kernels_[0].length_scale)
    kernel += WhiteKernel(ours.noise_covariance_.item())
    theirs = GaussianProcessRegressor(kernel, alpha=0, optimizer=None, normalize_y=True).fit(X, y)
    for option in ("return_std", "return_cov"):
        results = (model.predict(X_new, **{option: True}) for model in (ours, theirs))
        for mine, expected in zip(*results, strict=True):
            assert_allclose(mine, expected, rtol=1e-6, atol=1e-9)
    in_units = theirs.log_marginal_likelihood_value_ - len(y) * np.log(y.std())
    assert ours.log_marginal_likelihood_value_ == pytest.approx(in_units, rel=1e-6)
    # Their optimiser finds nothing better than our optimum.
    tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    assert tuned.log_marginal_likelihood_value_ < theirs.log_marginal_likelihood_value_ + 1e-3


def test_several_tasks_agree_with_gpy(gappy, mixtures):
    import GPy

    X, X_new = (spectra[:, ::4] - 10 for spectra in (gappy[0], mixtures(6, seed=5)[0]))
    Y, d = gappy[1], X.shape[1]
    kernels = [SquaredExponential(2.0, "fixed"), NeuralNetwork(3.0, "fixed")]
    ours = MultitaskGPRegressor(kernels, rank=1, noise="independent", **PLAIN).fit(X, Y)

    seen, Z = ~np.isnan(Y.T), standardised(Y)
    mlp = GPy.kern.MLP(d, variance=np.pi / 2, weight_variance=1 / 9, bias_variance=1 / 9)
    lcm = GPy.util.multioutput.LCM(d, 3, [GPy.kern.RBF(d, lengthscale=2.0), mlp], W_rank=3)
    for part, B in zip(lcm.parts, ours.task_covariances_, strict=True):
        values, vectors = np.linalg.eigh(B)
        part.parts[1].W[:] = vectors * np.sqrt(np.maximum(values, 0))
        part.parts[1].kappa[:] = 1e-14
    inputs, outputs = [X[s] for s in seen], [z[s, None] for z, s in zip(Z.T, seen, strict=True)]
    theirs = GPy.models.GPCoregionalizedRegression(inputs, outputs, kernel=lcm)
    theirs.likelihood[:] = np.diag(ours.noise_covariance_)

    task = np.repeat(np.arange(3), len(X_new))[:, None]
    mean, variance = theirs.predict(
        np.hstack([np.tile(X_new, (3, 1)), task]), Y_metadata={"output_index": task}
    )
    scale = np.nanstd(Y, axis=0)
    our_mean, our_std = ours.predict(X_new, return_std=True)
    assert_allclose((our_mean - np.nanmean(Y, axis=0)) / scale, mean.reshape(3, -1).T, atol=1e-6)
    assert_allclose(our_std / scale, np.sqrt(variance).reshape(3, -1).T, atol=1e-6)
    in_units = theirs.log_likelihood() - seen.sum(axis=1) @ np.log(scale)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(in_units, rel=1e-6)


@pytest.mark.parametrize("rank", [None, 1, 2])
@pytest.mark.parametrize("noise", ["correlated", "independent"])
@pytest.mark.parametrize("inference", ["bayesian", "likelihood"])
def test_gradient_matches_finite_differences(gappy, rank, noise, inference):
    X, Y = gappy[0][:18], gappy[1][:18]
    kernels = [SquaredExponential() + 0.5 * NeuralNetwork(), Linear(1.0, "fixed"), RBF()]
    grams = TunableKernels(
        kernels, [[Pairs(part - 10)] * 3 for part in np.split(X, [11])], np.ones(11, bool)
    )
    settings = MultitaskGPRegressor(rank=rank, noise=noise, inference=inference)._settings(
        3, Progress(False)
    )
    prior = TermPrior.of(-np.ones(3), np.array([0, 1, 1]), np.array([np.nan, 0.45, 0.55]))
    about = np.linspace(0.5, 2, 18), np.eye(18, 3), -np.eye(18, 3, -9)
    data = TrainingData(X, Y, None, np.ones(18, bool), *about)
    subsets = [data.take(rows) for rows in np.split(np.arange(18), [11])]
    objective = Objective(grams, prior, subsets, Warp.standardising(Y), settings)
    objective.shift = 0.3 * data.censored
    x = objective.starts()[0]
    x = x + np.random.default_rng(0).normal(size=len(x))
    expected = [(objective(x + h)[0] - objective(x - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(x))]
    assert_allclose(objective(x)[1], expected, rtol=1e-5, atol=1e-6)


def test_the_prior_of_many_tasks_matches_finite_differences():
    prior = TermPrior.of(-np.ones(2), np.array([0, 1]), np.full(2, np.nan))
    tasks = Mixing(prior, (12, 7), True, np.array([0.1, 0.6]))
    x = np.random.default_rng(0).normal(size=len(tasks.limits))
    steps = 1e-5 * np.eye(len(x))
    expected = [(tasks.penalty(x + h)[0] - tasks.penalty(x - h)[0]) / 2e-5 for h in steps]
    assert_allclose(tasks.penalty(x)[1], expected, rtol=1e-5, atol=1e-6)


class Dense:
    """The full Kronecker covariance over some rows, conditioned by the textbook formula."""

    def __init__(self, gp, X, Y):
        self.centre, self.scale = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0)
        terms = zip(gp.kernels_, gp.task_covariances_, strict=True)
        self.sigma = sum(np.kron(kernel(X), B) for kernel, B in terms)
        self.sigma += np.kron(np.eye(len(X)), gp.noise_covariance_)

    def given(self, table):
        z = ((table - self.centre) / self.scale).ravel()
        seen = ~np.isnan(z)
        gain = np.linalg.solve(self.sigma[np.ix_(seen, seen)], self.sigma[seen]).T
        scale = np.tile(self.scale, len(table))
        cov = (self.sigma - gain @ self.sigma[seen]) * np.outer(scale, scale)
        mean = (gain @ z[seen]).reshape(table.shape) * self.scale + self.centre
        std = np.sqrt(np.abs(np.diag(cov))).reshape(table.shape)
        return mean, std, cov.reshape(2 * table.shape)


@pytest.fixture(scope="module")
def plain(gappy):
    kernels = [SquaredExponential(3.0, "fixed"), Linear(30.0, "fixed")]
    return MultitaskGPRegressor(kernels, **PLAIN).fit(*gappy)


def test_joint_covariance_and_likelihood_match_the_dense_model(plain, gappy, mixtures):
    (X, Y), X_new = gappy, mixtures(4, seed=5)[0]
    dense = Dense(plain, np.vstack([X, X_new]), Y)
    mean, std, cov = dense.given(np.vstack([Y, np.full((4, 3), np.nan)]))
    assert_allclose(plain.predict(X_new), mean[-4:], rtol=1e-6)
    assert_allclose(
        plain.predict(X_new, return_cov=True)[1], cov[-4:, :, -4:], rtol=1e-5, atol=1e-7
    )
    lower, upper = plain.predict_interval(X_new, coverage=0.8)
    assert_allclose([lower, upper], stats.norm(mean[-4:], std[-4:]).interval(0.8), rtol=1e-6)

    seen = np.flatnonzero(~np.isnan(Y))
    scale = np.tile(dense.scale, len(Y))[seen]
    prior = stats.multivariate_normal(cov=dense.sigma[np.ix_(seen, seen)])
    expected = prior.logpdf(standardised(Y).ravel()[seen]) - np.log(scale).sum()
    assert plain.log_marginal_likelihood_value_ == pytest.approx(expected, rel=1e-6)


def test_known_traits_condition_their_own_row(plain, gappy, mixtures):
    (X, Y), (X_new, known) = gappy, mixtures(4, seed=5)
    known[[0, 1, 1, 2, 2, 2], [0, 0, 2, 0, 1, 2]] = np.nan
    mean, std = plain.predict(X_new, return_std=True, y_known=known)
    cov = plain.predict(X_new, return_cov=True, y_known=known)[1]
    for row in range(4):
        expected = Dense(plain, np.vstack([X, X_new[row]]), Y).given(np.vstack([Y, known[row]]))
        assert_allclose(mean[row], expected[0][-1], rtol=1e-6)
        assert_allclose(std[row], expected[1][-1], rtol=1e-5, atol=1e-3)
        assert_allclose(cov[row, :, row], expected[2][-1, :, -1], rtol=1e-5, atol=1e-6)


def test_filling_the_training_table_counts_each_value_once(plain, gappy):
    X, Y = gappy
    expected = Dense(plain, X, Y).given(Y)
    mean, std = plain.predict(X, return_std=True, y_known=Y)
    assert_allclose(mean, expected[0], rtol=1e-6)
    assert_allclose(std, expected[1], rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("others_known", [False, True])
def test_leave_one_out_matches_leaving_out(plain, gappy, others_known):
    X, Y = gappy
    mean, std = plain.predict_loo(return_std=True, others_known=others_known)
    assert (np.isnan(mean) == np.isnan(Y)).all()
    dense = Dense(plain, X, Y)
    for row, task in np.argwhere(~np.isnan(Y))[::7]:
        rest = Y.copy()
        rest[row, task if others_known else slice(None)] = np.nan
        expected = [table[row, task] for table in dense.given(rest)[:2]]
        assert_allclose([mean[row, task], std[row, task]], expected, rtol=1e-6)


def test_suggestions_match_a_greedy_search_by_refitting(plain, gappy, mixtures):
    (X, Y), pool = gappy, mixtures(9, seed=5)[0]
    dense = Dense(plain, np.vstack([X, pool]), Y)
    table, expected = np.vstack([Y, np.full((9, 3), np.nan)]), []

    def drop(row):
        measured = table.copy()
        measured[len(X) + row, 1] = 0
        change = dense.given(table)[1] ** 2 - dense.given(measured)[1] ** 2
        return np.delete(change[len(X) :, 1], row).sum()

    for _ in range(3):
        expected.append(max(set(range(9)) - set(expected), key=drop))
        table[len(X) + expected[-1], 1] = 0
    assert plain.suggest_samples(pool, 3, task=1).tolist() == expected
