"""From a raw table's cells to features. No label and no estimator is involved."""
