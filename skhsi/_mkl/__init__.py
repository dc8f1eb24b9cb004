"""The classifier: ℓp-norm multiple kernel learning under a squared loss or a hinge loss.

A fit starts in ``classifier``, puts the training set in order in ``samples``, and runs ``squared``
(which solves ``ridge`` regressions) or ``hinge`` (which solves ``svm`` and ``sparse_svm``). Both
size their work in ``plan``, learn the kernel weights in ``weights``, calibrate in
``probabilities``, and return a ``model``, which predicts. Sets of classes, doubtful labels and
suggestions come from ``uncertainty``. The tuned numbers are in ``constants``.
"""
