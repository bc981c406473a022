"""Which of a table's rows no model is to be trained on."""

from dataclasses import dataclass

import numpy as np

from rampsvm.audit.evidence import Evidence
from rampsvm.models.training import Screening, TrainingSet
from rampsvm.runtime.arrays import Floats, Indices, Matrix
from rampsvm.runtime.clock import Clock
from rampsvm.runtime.threads import single_threaded_blas
from rampsvm.tables.examples import Examples


@dataclass(frozen=True)
class TableScreening:
    evidence: Evidence  # on all the table's examples, even those that were held out from it
    positions: Indices  # in the table, of the rows that are set aside
    noise_rates: Floats

    @classmethod
    def of(
        cls, evidence: Evidence, examples: Examples, reviewed: Indices, clock: Clock
    ) -> "TableScreening":
        """By the labels of the rows that have weight. A person has vouched for the `reviewed`."""
        with single_threaded_blas():
            verdict = evidence.weigh(to_judge(examples, examples.X, evidence.n_classes), clock)
        trusted = np.isin(examples.positions, reviewed)
        screening = verdict.screening(examples.labels, examples.emphasis, trusted)
        return cls(evidence, examples.positions[screening.screened], screening.noise_rates)

    def among(self, examples: Examples) -> Screening:
        """For a `TrainingSet` of any of the table's rows."""
        present = np.unique(examples.labels)
        screened = np.isin(examples.positions, self.positions) & (examples.emphasis > 0)
        return Screening(screened, self.noise_rates[np.ix_(present, present)])


def to_judge(examples: Examples, X: Matrix, n_classes: int) -> TrainingSet:
    """With all the table's classes, so that evidence from some of its rows covers the others."""
    return TrainingSet(X, np.arange(n_classes), examples.labels, examples.emphasis, None)
