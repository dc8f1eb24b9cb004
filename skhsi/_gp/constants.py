"""The regressor's constants. None follows from theory.

"Tuned" marks a value that was chosen for its error and coverage on the real tables of the
benchmarks. "Set" marks one that was chosen by judgement, for the reason given. The default terms
and the prior on their variances are shared with the classifier, and stand in ``_views``.

Variances refer to a task of unit variance and to kernels of unit variance in their feature space.
"""

# The likelihood ---------------------------------------------------------------------------------

#: The least noise variance. Set: it keeps Σ positive definite in double precision.
NOISE_FLOOR = 1e-8
#: c, the prior variance of a task's mean. Set: wide, so that few labels leave the mean uncertain.
MEAN_VARIANCE = 4.0

# Priors -----------------------------------------------------------------------------------------

#: Of a kernel's log length scale about the typical distance. Set: a factor of 20 is two of these.
LOG_LENGTH_SCALE_SD = 1.5
#: Of the warp's skew. Tuned: few labels should not bend a trait far.
SKEW_SD = 0.2
#: The share of the prior variance of a term's log variance that all processes have in common, and
#: the same for the noise. Tuned: it lets a scarce trait borrow the others' choice of terms.
SHARED_TERM_VARIANCE, SHARED_NOISE_VARIANCE = 0.4, 0.3
#: Of the log length of a row of the mixing matrix, and of its generator's skew-symmetric part.
#: Tuned.
MIXING_SCALE_SD, MIXING_ROTATION_SD = 0.2, 0.2
#: The rate of the Laplace prior on the generator's symmetric part, and the width over which its tip
#: is rounded for the optimiser. Tuned: unrelated traits stay apart, and related ones still couple.
CORRELATION_RATE, CORRELATION_ROUNDING = 4.0, 0.3
#: The samples support max(4, n / 10) tasks. With more, the mixing matrix's prior narrows by the
#: ratio to this power, or else chance would find mixtures that the spectra fit perfectly. Tuned.
ALWAYS_SUPPORTED_TASKS, SAMPLES_PER_TASK, MIXING_PRIOR_POWER = 4, 10, 0.7
#: For task matrices with a ``rank``: of their entries, of the noise's log standard deviation, and
#: of its correlations. Set: wide, since these are the paper's models.
FACTOR_SD, LOG_NOISE_SD, NOISE_CORRELATION_SD = 2.0, 1.5, 0.3

# The optimiser ----------------------------------------------------------------------------------

#: Set: far more than a fit needs, so that reaching it deserves a warning.
MOST_STEPS = 1000
#: The gradient that counts as zero, for each measured cell. Set.
GRADIENT_TOLERANCE_PER_CELL = 1e-4
#: The same for the default model, whose parameters are scaled by their priors. Each is then within
#: a fraction of a standard deviation of the optimum. Tuned: going further predicts no better.
SCALED_GRADIENT_TOLERANCE = 0.2
#: The default model also stops once ten steps gain less than this for each cell. Tuned likewise.
STALLED_STEPS, STALLED_GAIN_PER_CELL = 10, 3e-3
#: The spread of random restarts about the first start, in scaled parameters. Set.
RESTART_SD = 1.5

# Sizes, all chosen by timing fits against their error -------------------------------------------

#: The cells of one subset, among those whose likelihoods are added up in place of the whole's.
SUBSET_CELLS = 1500
#: A row of a decoupled fit takes about the time of this many cells of a dense one.
CELLS_PER_DECOUPLED_ROW = 4
#: The most subsets. Those of a decoupled fit hold more rows each.
MOST_SUBSETS, MOST_DECOUPLED_SUBSETS = 8, 5
#: A sparse fit's subsample, which shapes its views and offers its inducing samples.
MOST_SUBSAMPLE_ROWS = 3000
#: Inducing samples times tasks, and the fewest inducing samples.
INDUCING_CELLS, LEAST_INDUCING = 3000, 20

# The network, tuned on the large real tables and on simulated canopies --------------------------

#: Set: fewer samples leave the held-out folds too little to judge a network by. A trait with fewer
#: values gets no output.
LEAST_SAMPLES_FOR_NETWORK, LEAST_VALUES_FOR_NETWORK = 250, 50
#: One perceptron is trained without each fold. More of them predict about 1% better, which is worth
#: their time up to this many rows.
MANY_FOLDS, FEW_FOLDS, MOST_ROWS_FOR_MANY_FOLDS = 10, 5, 3000
HIDDEN_UNITS = 64, 64, 64
LEARNING_RATE, BATCH_ROWS = 1e-2, 128
#: For 1,000 training rows. From 500 on, the steps grow with this power of the rows. The two
#: penalties fall in proportion to the rows, as a prior's weight does.
NETWORK_STEPS, STEP_POWER = 600, 0.75
WEIGHT_DECAY, GROUP_LASSO = 0.35, 0.25
#: Errors beyond this many standard deviations of the trait count linearly. Set.
HUBER_WIDTH = 1.5
#: Held-out rows judge single perceptrons, but new rows get the better mean of all. So the
#: odds β / (1 − β) of the coefficient that they find are raised by this factor.
ENSEMBLE_ODDS_FACTOR = 1.6
#: ε, the noise of the network's outputs as a share of their traits' prior variance. Values of 0.03
#: and 0.2 did equally well with ``y_known``, on soil fractions that add up to one.
NETWORK_NOISE = 0.03
#: A network whose coefficients are all lower is not worth its time in a prediction.
LEAST_COEFFICIENT = 0.15
#: Past the subsample's size, a fit first tries this share of the inducing samples. It keeps to
#: those if every coefficient is then this high, since the kernels have little left to learn.
FIRST_INDUCING_SHARE, DOMINANT_COEFFICIENT = 0.15, 0.8

# What the lab knows -----------------------------------------------------------------------------

#: A new measurement has the weight below which this share of all weight lies. Set: a few poor
#: values then leave the intervals narrow, and rows that are given twice do not narrow them.
REFERENCE_WEIGHT_QUANTILE = 0.25
#: A value is no outlier within this many of its stated errors from the median. Set.
STATED_ERRORS_TO_BE_FAR = 4.0
#: A value whose stated error is this many times the standard deviation of the most precise quarter
#: of the values tells nothing. As a gap, it cannot spoil the standardisation. Set.
USELESS_ERROR = 20.0
#: The rounds in which the pseudo-values of censored cells and the hyperparameters take turns, and
#: the steps of expectation propagation in each. Set: each round costs about a fit.
CENSORING_ROUNDS, PROPAGATIONS_PER_ROUND = 4, 4
#: The damping of those steps, and the noise of a pseudo-value before the first. Set.
PROPAGATION_STEP, FIRST_SITE_VARIANCE = 0.7, 1.0

# Intervals --------------------------------------------------------------------------------------

#: The degrees of freedom of the errors' t lie between these. Tuned: lab values have heavy tails,
#: however many of them there are.
LEAST_DOF, MOST_DOF = 4.0, 7.0
#: In scaling the intervals, the posterior's own variance counts as this many residuals. Tuned.
PRIOR_RESIDUALS = 10.0
#: The hyperparameters have seen the residuals, which costs degrees of freedom: this many, as many
#: again for each doubling of the tasks, and one for every 15 values up to 10. Tuned.
LOST_DOF, VALUES_PER_LOST_DOF, MOST_LOST_TO_VALUES = 2.0, 15, 10
#: The shrinkage exponent of a task with n values is min(2 / √(n + 2), 0.5). Tuned.
SHRINKAGE_FACTOR, MOST_SHRINKAGE = 2.0, 0.5
#: The refits that give the residuals if a view learns from y. Set: the usual number.
N_REFITS = 10
#: The folds from which such a view's features come, while the hyperparameters are learned. Set.
CROSS_FITTING_FOLDS = 5

# Wrong lab values. All are set, and tested on clean traits of many shapes -----------------------

#: A leave-one-out residual is plausible up to this many standard deviations, and then gets more
#: noise. From the second it is listed as a suspect, and from the third it is warned of.
PLAUSIBLE_RESIDUAL, DOUBTFUL_RESIDUAL, GROSS_RESIDUAL = 2.5, 3.5, 8.0
#: A large table must pass a higher limit to be warned of: one that clean values with the usual
#: heavy tails exceed with this probability.
FALSE_WARNING_RATE = 0.05
#: A value in ``y_known`` this many standard deviations off does not inform the other traits.
INCREDIBLE_RESIDUAL = 10.0
#: A far value lies this many robust deviations from the median, and twice as far as any other.
FAR_DISTANCE, FAR_GAP = 8.0, 2.0
#: Fewer values cannot show what is usual.
LEAST_VALUES_TO_JUDGE = 7
#: The rounds of leaving out and fitting again. A very wrong value can hide a less wrong one.
OUTLIER_ROUNDS = 3
#: A far value is contradicted if it lies this many interval widths beyond its interval, and this
#: many standard deviations above its predicted normal score.
WIDTHS_OUTSIDE, SCORES_OUTSIDE = 3.0, 5.0
#: The level of the rank tests, and the rank correlation from which a trait counts as predicted.
SIGNIFICANCE, LEAST_RANK_CORRELATION = 0.02, 0.5
#: The range of the other values over their distance from the far ones. Below the first, the far
#: ones are out of all proportion. Below the second, the others count as constant.
OUT_OF_PROPORTION, AS_GOOD_AS_CONSTANT = 3e-3, 1e-5
#: The steepest tail that is extrapolated is that of a lognormal distribution with this σ.
STEEPEST_TAIL = 2.0
