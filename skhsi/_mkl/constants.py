"""The classifier's tuned constants, each with its reason and how it was chosen.

"Tuned" means adjusted for accuracy or calibration on the tables of doc/results_classification.md.
Such a value follows from no theory. "Set by hand" means a round number of a sensible size.
"""

import numpy as np

#: Inner folds for cross-fitting and for held-out scores. The customary number.
N_FOLDS = 5

# The squared loss: the regression and its kernel weights.

#: The correlation of the noise between rows of one class in one group. It keeps the peculiarities
#: of one field or plant from being learned as features of its class. Tuned.
GROUP_CORRELATION = 0.3
#: For s such rows, the correlation is at most this number / s. A large field is then worth s / 4
#: independent pixels. At a fixed correlation it would be worth three, too few to learn it. Tuned.
MAX_DESIGN_EFFECT = 3.0
#: Turns leave-one-out scores, which lie near 0 and 1, into logits for their log loss. Tuned.
INVERSE_TEMPERATURE = 4.5
#: The prior on the log variances is the regressor's, with its standard deviations times a factor:
#: 0.7 up to 60 rows, since few labels are soon overfitted, and rising to 1 at 250 rows. Tuned.
PRIOR_SPREADS, ROWS_FOR_SPREADS = (0.7, 1.0), (60, 250)
#: The weight of the marginal likelihood beside that log loss, for two classes. It is below 1
#: because class indicators are far from independent Gaussians. Tuned.
LIKELIHOOD_WEIGHT = 0.35
#: The most signal, as a multiple of the noise variance, that is learned for the default terms.
#: Their views are whitened and need no more, and near copies of a row would drive it higher. Tuned.
MAX_DEFAULT_SIGNAL = 80.0
#: The signal is at least min(0.05 s, 4) times the noise, where s is the mean number of rows of one
#: class in one group. Otherwise the noise that a large field shares can explain all its labels, and
#: the kernels learn next to nothing. Tuned.
MIN_SIGNAL_PER_ROW, MAX_MIN_SIGNAL = 0.05, 4.0
#: The most signal for other kernels. Beyond it, rounding outweighs the noise. Set by hand.
MAX_SIGNAL = 1e7
#: The kernel weights are learned from about this many rows, since the time of a step grows as the
#: cube of that number. Set by hand.
ROWS_FOR_WEIGHTS = 600
#: The prior on the weights gives each kernel a count in proportion to its held-out variance to this
#: power. It equals the default p, at which the weights then follow those variances.
RELEVANCE_EXPONENT = 1.3
#: The sum of those counts, as a multiple of the regression's objective. That objective alone
#: favours the kernels that overfit most. Tuned: 0.3 lost half a point of accuracy, and 2 to 8 none.
PRIOR_STRENGTH = 4.0
#: The offset in that prior, as a share of 1 / n_kernels. At p = 1, a kernel whose count is below
#: about this share of the mean gets no weight. Set by hand; 0.1 to 1 were equally accurate.
PRIOR_OFFSET = 1.0

# The squared loss: from scores to probabilities. All are tuned.

#: With this few rows a class, the discriminant analysis is shrunk fully to "largest score wins".
PRIOR_ROWS_PER_CLASS = 3.0
#: Floors on how far a class's own score rises above the others: on average, and along any axis as
#: a share of that average. Held-out scores of few rows can fall by chance.
MIN_SLOPE, MIN_SLOPE_SHARE = 0.05, 0.3
#: Prior standard deviations of the logistic regression's changes to the weights and intercepts.
WEIGHT_SD, INTERCEPT_SD = 0.7, 0.3
#: With up to this many rows, held-out scores come from kernel weights that did not see the row.
#: Without that, the held-out accuracy at six samples a class is eight points too high.
MAX_ROWS_FOR_NESTING = 200
#: The confidence is fitted as if this many more rows had been guessed, which keeps it below 1 when
#: no held-out row is wrong.
GUESSED_ROWS = 0.5
#: The precision of a normal prior on the logarithm of the inverse temperature.
TEMPERATURE_PRECISION = 0.2
#: Leaving a group out understates the accuracy on a new group, so a row's leave-one-out score also
#: counts. Its weight is 0.37 · min(kappa / FULL_SKILL, 1) + 0.6 · min(g, 0.5), where kappa is
#: Cohen's on held-out groups, and g is the share of the row's class that lies in its group.
ROW_SHARE_BY_SKILL, ROW_SHARE_BY_SIZE = 0.37, 0.6
#: Labels that merely follow the groups have a kappa near zero, and so gain no confidence that way.
FULL_SKILL = 0.25

# Wrong labels, and samples to label next.

#: A label is doubted if the held-out evidence for it is this many robust standard deviations below
#: the usual for its class. Tuned.
LABEL_DEVIATIONS = 3.5
#: Samples to label are chosen among at most this many, which bounds the time and the memory.
MAX_CANDIDATES = 2000
#: An SVM may have no probabilities, so suggestions turn its margins into log odds by this factor.
#: A margin of 1 then stands for a probability of 95%. Set by hand.
LOG_ODDS_PER_MARGIN = 3.0

# Unknown classes.

#: The share of held-out samples whose novelty score exceeds 1. Fewer new samples do, since the
#: model of all rows is tighter than those of the folds. Set by hand.
NOVELTY_RATE = 0.035
#: With fewer held-out samples than this, the novelty score does without the classes. Set by hand.
MIN_ROWS_FOR_NOVELTY = 10

# The hinge loss. All are set by hand.

#: The values of C that are tried, for a kernel of unit variance and samples of unit mean weight.
C_GRID = 2.0 ** np.arange(-1, 10, 2)
#: The one that is taken without evidence, and the penalty in nats on the squared logarithm of a
#: value's ratio to it. One step along the grid costs about three nats.
USUAL_C, C_PENALTY = 32.0, 1.5
#: The C and the number of folds with which kernel widths are compared.
C_FOR_WIDTHS, FOLDS_FOR_WIDTHS = 100.0, 3
#: A normal prior on the logarithms of the pairwise coupling's slope and power. It keeps them finite
#: when no held-out sample is wrong.
COUPLING_MEAN, COUPLING_SD = np.log([3.0, 1.0]), np.array([1.5, 0.5])
#: The sparse SVM's hinge is quadratic for this far below a margin of 1, so that Newton's method
#: applies. A smaller value is nearer to the exact SVM, and takes more steps.
HINGE_ROUNDING = 0.5

# Large training sets. All are set by hand, to bound the time of a fit.

#: The fewest and the most rows from which a sparse model learns its views.
MIN_SUBSAMPLE, MAX_SUBSAMPLE = 100, 3000
#: The fewest and the most inducing samples that the memory plan chooses.
MIN_INDUCING, MAX_INDUCING = 200, 4000
#: No further fold is held out once this many groups (or samples, without groups) have been.
ENOUGH_VALIDATION_GROUPS = 1000
#: The size of a sparse model's validation fold, under the squared loss and under the hinge loss.
RIDGE_VALIDATION_ROWS, SVM_VALIDATION_ROWS = 3000, 2000
#: A sparse SVM is calibrated on its own validation fold if that holds this many groups.
MIN_SVM_VALIDATION_GROUPS = 500
