"""The multitask Gaussian process.

With n samples, M tasks and Q kernel terms, the N measured cells of Y have the covariance

    Σ = Σ_q B_q ⊗ K_q + D ⊗ I + c I ⊗ 1

restricted to those cells, where c is the prior variance of each task's mean. A task is a trait, and
a cell is one trait of one sample. Throughout, ``B`` is the array of shape (Q + 1, M, M) that holds
the task matrices B_q and, last, the noise matrix D. ``Y`` holds traits in their own units, and
``Z`` holds them on the Gaussian scale, to which ``warp`` takes them.

A row is one scan. A group is the caller's, such as a site. A sample is the rows that share one lab
result, if the groups say so, and otherwise one row. Replicates are samples that a guess has joined.
A row is regular unless its scan is strange. A cell is ordinary unless it is censored or has a
stated error.

Read in this order:

regressor      the estimator, which checks its input and hands on ``inputs``
fit            one fit from top to bottom, sized by ``plan``
observations   the values with their weights, stated errors and detection limits
search         the optimiser, which minimises ``objective`` = −(``likelihood`` + priors)
task_matrices  how the optimiser's parameters give B
network        a neural network as the prior mean, from 250 samples on
posterior      conditioning on the data, exactly or in ``sparse``, and ``leave_out`` formulas
predictive     the calibrated distribution of a new measurement
outliers       the loop around a fit that leaves out grossly wrong values
model          the fitted model and its predictions, made quick by ``precomputed``
interpretation the traits' correlations, and the samples to measure next

``constants`` has the tuned numbers, each with its reason.
"""
