"""From labelled rows to binary problems, and from their solutions to a fitted `FittedModel`."""
