"""What a process does ahead of its first fit."""


def warm_up() -> None:
    """Load the fitting code and its compiled loops. Importing this module loads nothing."""
    import physiotrust.models.validation.fold  # noqa: F401
    from physiotrust.models.estimators.lasso import lasso_cv

    lasso_cv([[0.0], [1.0], [2.0], [4.0]], [0.0, 1.0, 2.0, 3.0], [0.1], [0, 1, 0, 1])
