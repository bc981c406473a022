"""A bounded sample of the rows that does not depend on their order."""

import numpy as np

from rampsvm.runtime.arrays import Indices, places_in_class

_LEAST_OF_A_CLASS = 20


def stratified_sample(order: Indices, labels: Indices, size: int) -> Indices:
    """About `size` rows, evenly spaced along `order` within each class, and some of every class."""
    if len(order) <= size:
        return order
    sizes = np.bincount(labels[order])
    shares = np.maximum(size / len(order), _LEAST_OF_A_CLASS / np.maximum(sizes, 1))[labels[order]]
    place = places_in_class(labels[order])
    return order[np.floor(place * shares) > np.floor((place - 1) * shares)]
