"""Cross-validation: folds, held-out scores, and the tuning and calibration that rest on them."""
