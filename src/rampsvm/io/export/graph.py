"""Builds an ONNX graph from calls such as `graph.Add(x, 1.0)`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rampsvm import __version__

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError:
    raise ImportError("Export to ONNX needs the extra: pip install 'rampsvm[onnx]'") from None

OPSET = 20  # the first with RegexFullMatch
_DOUBLE = onnx.TensorProto.DOUBLE


class Graph:
    """An operand is the name of a tensor, or else anything that NumPy can make a constant of."""

    def __init__(self) -> None:
        self._graph = helper.make_graph([], "rampsvm", [], [])
        self._count = 0
        self._taken: set[str] = set()

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self._node, operator)

    def input(self, name: str, dtype: Any, *shape: int | str) -> str:
        self._taken.add(name)
        self._graph.input.append(_described(name, dtype, shape))
        return name

    def output(self, name: str, tensor: str, dtype: Any, *shape: int) -> None:
        while name in self._taken:  # by a column
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(_described(name, dtype, shape))

    def floats(self, tensor: str) -> str:
        return self.Cast(tensor, to=_DOUBLE)

    def accumulate(self, step: Callable[..., str], total: str, *sequences: Any) -> str:
        """Loop `total = step(total, *items)` along the first axis of the float sequences."""
        names = [self._new_name("item") for _ in range(1 + len(sequences))]
        outer, body = self._graph, helper.make_graph([], "step", [], [])
        self._graph = body
        result = step(*names)
        self._graph = outer
        described = partial(helper.make_tensor_value_info, elem_type=_DOUBLE, shape=None)
        body.input.extend(map(described, names))
        body.output.append(described(result))
        return self.Scan(total, *sequences, body=body, num_scan_inputs=len(sequences))

    def serialised(self, metadata: dict[str, str]) -> bytes:
        model = helper.make_model_gen_version(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="rampsvm",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [item if isinstance(item, str) else self._constant(item) for item in operands]
        name = self._new_name(operator)
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = self._new_name("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _new_name(self, kind: str) -> str:
        self._count += 1
        return f"/rampsvm/{kind}_{self._count}"


def _described(name: str, dtype: Any, shape: tuple[int | str, ...]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])
