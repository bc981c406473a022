"""A fit: each binary problem is posed, given to an engine, solved for its loss and certified."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rampsvm.models.decision import DecisionFunction
from rampsvm.models.fitted import FittedModel
from rampsvm.models.inputs import check_linear_size
from rampsvm.models.options import FitOptions
from rampsvm.models.parts import Part
from rampsvm.models.training import REST, BinaryProblem, ClassPair, TrainingSet, class_pairs
from rampsvm.runtime.arrays import Indices
from rampsvm.runtime.progress import progress_bar
from rampsvm.runtime.threads import Workers
from rampsvm.searches.hard_margin import solve_hard_margin
from rampsvm.searches.ramp import solve_ramp
from rampsvm.solvers.engines import Engines
from rampsvm.solvers.solver import Solver
from rampsvm.theory.certificate import Certificate
from rampsvm.theory.separability import NotSeparableError

# Up to an effort of 1, the binary problems share the search that so many of them, or so many
# rows in all, would get: many small problems make a large fit, which by default must stay fast.
_PROBLEMS_IN_FULL, _ROWS_IN_FULL = 6, 2000


def minimise_loss(
    solver: Solver, options: FitOptions, dropped: Indices | None = None
) -> Certificate:
    """`dropped` are the outliers of an earlier solution that the solver holds."""
    if options.mu < math.inf:
        mu = float(options.mu)
        return solve_ramp(solver, mu, options.tol, effort=options.effort, dropped=dropped)
    if math.inf == options.C:
        return solve_hard_margin(solver, options.tol)
    return solver.solve_and_certify(options.tol)


def fit_model(
    training: TrainingSet,
    options: FitOptions,
    engines: Engines,
    *,
    title: str = "Fitting",
    earlier: FittedModel | None = None,
    solve: Callable[[BinaryProblem, Solver], Certificate] | None = None,
) -> FittedModel:
    """Start from the `earlier` model if it fits the data. `solve` replaces `minimise_loss`."""
    scope = {"smoothing": float(options.smoothing), "screened": int(training.screened.sum())}
    training = training.without_screened()
    pairs = class_pairs(len(training.classes), options.multi_class)
    if options.kernel == "linear":
        check_linear_size(training.X.shape[1], len(pairs))
    options = replace(options, effort=_effort_for_each(training, options.effort, len(pairs)))
    starts, unsolved = _starts(earlier, training), _unsolved_parts(training, options)

    def fit_part(pair: ClassPair, workers: Workers) -> Part:
        # Setting up thousands of pairs takes seconds, even to solve none of them.
        if pair not in starts and pair != pairs[0] and engines.clock.out_of_time():
            return unsolved(pair)
        problem = training.problem(pair)
        solver = problem.solver(options.C, engines, workers, options.smoothing)
        if engines.n_components and engines.clock.out_of_time():  # features may be missing
            return unsolved(pair)
        dropped = starts[pair].resume(problem, solver) if pair in starts else None
        try:
            certificate = (
                solve(problem, solver) if solve else minimise_loss(solver, options, dropped)
            )
        except NotSeparableError as error:
            raise error.renumbered(solver.problem.index) from None
        if bar:
            bar.finish_one()
        return Part.of(problem, solver, certificate)

    clock = engines.clock
    with progress_bar(bool(options.verbose), title, len(pairs), options.tol) as bar:
        engines.clock = replace(clock, report=bar.report) if bar else clock
        parts = engines.map(fit_part, pairs, [training.size(pair) for pair in pairs])
        engines.clock = clock
    layout = engines.kernel, options.multi_class, len(training.classes)
    decision = DecisionFunction.of(*layout, parts, training.X, training.labels)
    shape = getattr(training.X, "shape", (len(training.labels),))
    model = FittedModel.of(decision, parts, training.classes, training.class_weight, shape)
    return model.qualified(**scope) if any(scope.values()) else model


def _effort_for_each(training: TrainingSet, effort: float, n_problems: int) -> float:
    if n_problems == 1 or effort > 1:
        return effort
    n_rows = len(training.classes) * len(training.entry_row)
    return effort * min(1.0, _PROBLEMS_IN_FULL / n_problems, _ROWS_IN_FULL / n_rows)


def _starts(earlier: FittedModel | None, training: TrainingSet) -> dict[ClassPair, Part]:
    """The parts of a model with the same classes and columns."""
    if earlier is None or not np.array_equal(earlier.classes, training.classes):
        return {}
    if earlier.shape[1:] != getattr(training.X, "shape", ())[1:]:
        return {}
    return {(part.positive, part.negative): part for part in earlier.parts}


def _unsolved_parts(training: TrainingSet, options: FitOptions) -> Callable[[ClassPair], Part]:
    """Makes the part for a problem that there is no time for."""
    weights = training.class_totals * training.class_weight
    coef = np.zeros(training.X.shape[1]) if options.kernel == "linear" else None

    def unsolved(pair: ClassPair) -> Part:
        weight = weights.sum() if pair[1] == REST else weights[pair[0]] + weights[pair[1]]
        cost = float(weight and options.C * weight)
        return Part.unsolved(pair, Certificate.unsolved(cost, options.mu, options.tol), coef)

    return unsolved
