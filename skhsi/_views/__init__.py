"""Terms, views, Gram matrices, seeds, supervision and folds, for both estimators."""
