"""What has been proved about a fit, and how to say it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from rampsvm.runtime.arrays import Indices
from rampsvm.theory.inputs import check_positive
from rampsvm.theory.kkt import ROUNDING, KKTSums

Stop: TypeAlias = Literal["max_time", "max_iter", "stalled"]
Status: TypeAlias = Literal[
    "optimal", "p-stationary", "local-minimum", "kkt", "not-stationary", Stop
]

# From the strongest claim to the weakest.
_VERDICTS: dict[Status, str] = {
    "optimal": "Optimal: the global minimum of the hinge problem",
    "p-stationary": "P-stationary: a local minimum of the ramp problem",
    "local-minimum": "A local minimum, but not P-stationary: duplicates with the other label "
    "lie on the kink",
    "kkt": "A KKT point, not proved to be a local minimum",
    "not-stationary": "Not a KKT point",
    "stalled": "Not converged: float64 cannot resolve this problem; scale the features, lower C "
    "or raise tol",
    "max_iter": "Not converged: stopped at max_iter",
    "max_time": "Not converged: stopped at max_time",
}


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The optimality conditions of a fit, checked to within `tol`.

    Attributes
    ----------
    status : the strongest claim that holds, or why the fit stopped short of any.
    objective : ½|w|² plus the loss of every row.
    margin : 1/|w|, the distance in feature space from the boundary to f = ±1.
    gap : the duality gap of the hinge problem on the kept rows. It is not the distance from the
        global ramp optimum, and is NaN for a kernel that is not positive semidefinite.
    residual : the largest per-row KKT violation, in score units.
    imbalance : abs(Σ yα) / Σ α.
    stationarity : the distance from w to Σ αyx, over √(2·objective).
    max_step : the point is P-stationary for every proximal step up to this; 0 if for none.
    kink_rows : rows that cannot be told from u = μ.
    rows_at_fault : rows whose KKT violation is above `tol`.
    margin_theorem_applies : some valid step has step·C ≥ 2μ, so that every support vector lies
        on f = ±1 (the paper's Theorem 4.1).
    definite : whether the kernel is positive semidefinite; None if only a sample was checked.
    approximate : the claims are about a low-rank approximation of the kernel.
    smoothing : the claims are about the kernel with this, over each cost, added to its diagonal.
    sampled_share : the claims are about a sample of this share of the rows.
    screened : the claims are about the training rows without so many that screening set aside.
    parts : the binary certificates that a multiclass one sums up.
    """

    status: Status
    objective: float
    margin: float
    gap: float
    residual: float
    imbalance: float
    stationarity: float
    max_step: float
    tol: float
    mu: float
    is_kkt: bool
    is_p_stationary: bool
    is_local_minimum: bool
    margin_theorem_applies: bool
    definite: bool | None = True
    approximate: bool = False
    smoothing: float = 0.0
    sampled_share: float = 1.0
    screened: int = 0
    kink_rows: tuple[int, ...] = ()
    rows_at_fault: tuple[int, ...] = ()
    parts: tuple["Certificate", ...] = ()

    @classmethod
    def from_sums(
        cls,
        sums: KKTSums,
        *,
        intercept: float,
        mu: float,
        tol: float,
        total: float = 0.0,
        squared_norm: float | None = None,
        weight_error: float = 0.0,
        definite: bool | None = True,
        approximate: bool = False,
        stopped: Stop | None = None,
    ) -> "Certificate":
        """Draw the conclusions from all the rows' sums. `total` is what Σ yα must be.

        A model that holds w apart from its multipliers gives `squared_norm` = |w|² and
        `weight_error` = |w - Σ αyx|. Otherwise w is that sum by definition.
        """
        if squared_norm is None:
            squared_norm = sums.squared_norm(intercept)
        objective = squared_norm / 2 + sums.loss + total * intercept
        excess = abs(sums.beta_sum - total)
        gap = sums.slackness + weight_error**2 / 2 + abs(intercept) * excess
        imbalance = excess and excess / max(sums.alpha_sum, abs(total))
        if sums.hard_violation >= 1 or imbalance > tol:  # no feasible pair to compare
            gap = math.inf
        elif sums.hard_violation > 0:  # w must grow by this much to be feasible
            gap += squared_norm / 2 * ((1 - sums.hard_violation) ** -2 - 1)
        stationarity = weight_error and weight_error / math.sqrt(
            max(squared_norm + 2 * sums.loss, 1e-300)
        )

        is_kkt = sums.residual <= tol and imbalance <= tol and stationarity <= tol
        kink_rows = sums.kink_rows
        convex = is_kkt and definite is not False
        is_p_stationary = convex and not len(kink_rows)
        is_local_minimum = convex and not len(sums.unexplained_kink_rows)
        status: Status
        if is_p_stationary:
            status = "optimal" if mu == math.inf else "p-stationary"
        elif is_kkt:
            status = "local-minimum" if is_local_minimum else "kkt"
        else:
            status = stopped or "not-stationary"
        max_step = sums.max_step if is_p_stationary else 0.0
        return cls(
            status=status,
            objective=objective,
            margin=squared_norm**-0.5 if squared_norm > 0 else math.inf,
            gap=math.nan if definite is False else max(gap, 0.0),
            residual=sums.residual,
            imbalance=imbalance,
            stationarity=stationarity,
            max_step=max_step,
            tol=tol,
            mu=mu,
            is_kkt=is_kkt,
            is_p_stationary=is_p_stationary,
            is_local_minimum=is_local_minimum,
            margin_theorem_applies=sums.least_cost < math.inf
            and max_step * sums.least_cost >= 2 * mu * (1 - tol),
            definite=definite,
            approximate=approximate,
            kink_rows=tuple(kink_rows.tolist()),
            rows_at_fault=tuple(sums.rows_at_fault.tolist()),
        )

    @classmethod
    def unsolved(cls, total_cost: float, mu: float, tol: float) -> "Certificate":
        """Of f = 0, where time ran out before a problem was begun. It names no rows."""
        objective = total_cost * min(mu, 1.0)
        return cls(
            status="max_time",
            objective=objective,
            margin=math.inf,
            gap=objective,
            residual=1.0,
            imbalance=0.0,
            stationarity=0.0,
            max_step=0.0,
            tol=tol,
            mu=mu,
            is_kkt=False,
            is_p_stationary=False,
            is_local_minimum=False,
            margin_theorem_applies=False,
        )

    @classmethod
    def from_parts(cls, parts: Sequence["Certificate"]) -> "Certificate":
        """Sum up the binary problems of a multiclass fit; a claim holds if it holds for each."""
        if len(parts) == 1:
            return parts[0]
        statuses = {part.status for part in parts}
        return cls(
            status=max(statuses, key=list(_VERDICTS).index),
            objective=sum(part.objective for part in parts),
            margin=min(part.margin for part in parts),
            gap=sum(part.gap for part in parts),
            residual=max(part.residual for part in parts),
            imbalance=max(part.imbalance for part in parts),
            stationarity=max(part.stationarity for part in parts),
            max_step=min(part.max_step for part in parts),
            tol=parts[0].tol,
            mu=parts[0].mu,
            is_kkt=all(part.is_kkt for part in parts),
            is_p_stationary=all(part.is_p_stationary for part in parts),
            is_local_minimum=all(part.is_local_minimum for part in parts),
            margin_theorem_applies=all(part.margin_theorem_applies for part in parts),
            definite=min((part.definite for part in parts), key=[False, None, True].index),
            approximate=any(part.approximate for part in parts),
            kink_rows=tuple(sorted({row for part in parts for row in part.kink_rows})),
            rows_at_fault=tuple(sorted({row for part in parts for row in part.rows_at_fault})),
            parts=tuple(parts),
        )

    def renumbered(self, rows_behind: Callable[[Indices], Indices]) -> "Certificate":
        """With the rows that it names replaced by those that they stand for."""
        if not (self.kink_rows or self.rows_at_fault):
            return self
        kink_rows, rows_at_fault = (
            tuple(sorted(rows_behind(np.array(rows, np.intp)).tolist()))
            for rows in (self.kink_rows, self.rows_at_fault)
        )
        return replace(self, kink_rows=kink_rows, rows_at_fault=rows_at_fault)

    def is_p_stationary_at(self, step: float) -> bool:
        """Whether the point is a fixed point of the prox with this step."""
        step = check_positive("step", step)
        return self.is_p_stationary and step <= self.max_step * (1 + ROUNDING)

    @property
    def verdict(self) -> str:
        """The status as one plain sentence."""
        scope = f" (the weakest of {len(self.parts)} binary problems)" if self.parts else ""
        subject = ", for the low-rank approximation of the kernel" if self.approximate else ""
        subject = " with smoothing" * bool(self.smoothing and self.is_p_stationary) + subject
        if self.sampled_share < 1:
            subject += f", on a sample of {min(self.sampled_share, 0.99) * 100:.2g}% of the rows"
        if self.screened:
            rows = "row" if self.screened == 1 else f"{self.screened:,} rows"
            subject += f", without the {rows} that screening set aside"
        return f"{_VERDICTS[self.status]}{subject}{scope}."

    def __str__(self) -> str:
        gap = "" if math.isnan(self.gap) else f", duality gap {self.gap:.2g}"
        lines = [
            self.verdict,
            f"Objective {self.objective:.6g}{gap}, largest KKT violation {self.residual:.2g} "
            f"(tolerance {self.tol:.2g}).",
        ]
        if self.is_p_stationary and self.mu < math.inf:
            lines.append(f"It holds for proximal steps up to {self.max_step:.3g}.")
        if self.margin_theorem_applies:
            lines.append("Theorem 4.1 applies: every support vector lies on f = ±1.")
        if self.imbalance > self.tol:
            lines.append(f"The classes' multipliers differ by {self.imbalance:.2g} of their sum.")
        if self.stationarity > self.tol:
            lines.append(f"w is {self.stationarity:.2g} (relative) from Σ αyx.")
        if self.kink_rows:
            lines.append(f"On the kink: {_name_rows(self.kink_rows)}.")
        if self.rows_at_fault:
            lines.append(f"At fault: {_name_rows(self.rows_at_fault)}.")
        if self.definite is False:
            lines.append("The kernel is not positive semidefinite, so no gap or minimum is proved.")
        elif self.definite is None:
            lines.append("This assumes a positive semidefinite kernel; only a sample was checked.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return (
            f"Certificate(status={self.status!r}, objective={self.objective:.6g}, "
            f"gap={self.gap:.2g}, residual={self.residual:.2g}, max_step={self.max_step:.3g})"
        )


def _name_rows(rows: tuple[int, ...], most: int = 8) -> str:
    more = f" and {len(rows) - most} more" if len(rows) > most else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:most]))}{more}"
