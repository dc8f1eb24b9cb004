"""The numerics of the multitask Gaussian process.

With n samples, M tasks and Q kernel terms, the N observed cells of Y have the covariance

    Σ = Σ_q B_q ⊗ K_q + D ⊗ I + c I ⊗ 1

restricted to those cells; c is the prior variance of each task's mean. Throughout, ``B`` is the
array of shape (Q + 1, M, M) that holds the task matrices B_q and, last, the noise matrix D.
"""
