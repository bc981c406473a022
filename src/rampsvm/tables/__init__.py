"""Raw tables: what each column holds, how it becomes numbers, and the estimator over it."""
