"""Learning, from the labels, which columns matter and where along them."""
