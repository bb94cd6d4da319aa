"""A rewrite of the ONNX backbone that takes each maximum over neighbours a slab of voxels at a time.

Whole, the gathered (V, K, C) tensor is most of a block's memory and falls out of the cache. The caller sets the
slab's size, so that a GPU can still take all voxels at once.
"""

import onnx

from tilelabel.inference.onnx_backend import SLAB_INPUT

_CUT = """
    {indices}_rows = Shape<end = 1>({indices})
    {indices}_width = Shape<start = 1>({indices})
    {indices}_slab = Min({indices}_rows, {slab})
    {indices}_negated = Neg({indices}_rows)
    {indices}_missing = Mod({indices}_negated, {indices}_slab)
    {indices}_pads = Concat<axis = 0>(slab_zero, slab_zero, {indices}_missing, slab_zero)
    {indices}_padded = Pad({indices}, {indices}_pads)
    {indices}_shape = Concat<axis = 0>(slab_rest, {indices}_slab, {indices}_width)
    {indices}_slabs = Reshape({indices}_padded, {indices}_shape)
"""
_MAXIMUM = """
    {result}_slabs = Scan<num_scan_inputs = 1, body = slab (int32[?, ?] {result}_slab) => (float[?, ?] {result}_part) {{
        {result}_gathered = Gather({values}, {result}_slab)
        {result}_part = ReduceMax<keepdims = 0>({result}_gathered, slab_one)
    }}>({indices}_slabs)
    {result}_padded = Flatten<axis = 2>({result}_slabs)
    {result} = Slice({result}_padded, slab_zero, {indices}_rows, slab_zero)
"""


def reduce_in_slabs(graph: onnx.GraphProto) -> None:
    gathers = {node.output[0]: node for node in graph.node if node.op_type == "Gather"}
    reduced = {node.input[0] for node in graph.node if node.op_type == "ReduceMax"} & gathers.keys()
    nodes = [
        node
        for indices in sorted({gathers[name].input[1] for name in reduced})
        for node in _parse(_CUT.format(indices=indices, slab=SLAB_INPUT))
    ]
    for node in graph.node:
        if node.op_type == "ReduceMax" and node.input[0] in reduced:
            values, indices = gathers[node.input[0]].input
            nodes += _parse(_MAXIMUM.format(values=values, indices=indices, result=node.output[0]))
        elif node.output[0] not in reduced:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.input.append(onnx.helper.make_tensor_value_info(SLAB_INPUT, onnx.TensorProto.INT64, [1]))
    for name, value in {"slab_zero": 0, "slab_one": 1, "slab_rest": -1}.items():
        graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.INT64, [1], [value]))


def _parse(nodes: str) -> list[onnx.NodeProto]:
    return list(onnx.parser.parse_graph(f"nodes () => () {{{nodes}}}").node)
