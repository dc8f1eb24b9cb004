"""The multitask Gaussian process.

With n samples, M tasks and Q kernel terms, the N measured cells of Y have the covariance

    Σ = Σ_q B_q ⊗ K_q + D ⊗ I + c I ⊗ 1

restricted to those cells, where c is the prior variance of each task's mean. A task is a trait, and
a cell is one trait of one sample. Throughout, ``B`` is the array of shape (Q + 1, M, M) that holds
the task matrices B_q and, last, the noise matrix D. ``Y`` holds traits in their own units, and
``Z`` holds them on the Gaussian scale, to which ``warp`` takes them.

Read in this order:

regressor      the estimator, which checks its input and hands on ``inputs``
fit            one fit from top to bottom, sized by ``plan``
observations   the values with their weights, stated errors and detection limits
search         the optimiser, which minimises ``objective`` = −(``likelihood`` + priors)
network        the prior mean that a large table earns
posterior      conditioning on the data, exactly or in ``sparse``, and ``leave_out`` formulas
predictive     the calibrated distribution of a new measurement
outliers       the loop around a fit that leaves out grossly wrong values
model          the fitted model and its predictions, made quick by ``precomputed``

``constants`` has every number that was chosen and not derived.
"""
