"""The fold engine: models that have not seen some rows, and their scores for those rows.

Tuning, calibration and the audit all stand on it. A held-out row is a row of cost 0. The hinge
problem is convex and forgets its start, so its folds start from a fit that has seen them. A
ramp-loss search would remember, so there a held-out row's label never enters the solver at all.
"""

from rampsvm.estimators.folds.engine import FoldPath, Setting, fit_folds
from rampsvm.estimators.folds.model import FoldModel
from rampsvm.estimators.folds.plan import Plan, Solution

__all__ = ["FoldModel", "FoldPath", "Plan", "Setting", "Solution", "fit_folds"]
