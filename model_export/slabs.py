"""A rewrite of the ONNX backbone that takes each maximum over neighbours for one slab of voxels at a time.

A slab is a run of consecutive rows. Gathered for all voxels at once, the (V, K, C) tensor would be most of a block's
memory, and would not fit the CPU's cache. The slab size is an input of the graph, so a GPU can still take all rows.
"""

import onnx

from tilelabel.inference.onnx_backend import SLAB_INPUT

# The templates are in ONNX's text syntax.
# Pad the (V, K) `indices` to a whole number of slabs, and reshape them to (slabs, slab size, K).
_SPLIT_INTO_SLABS = """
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
# For each slab, gather the `values` and take their maximum. Then join the slabs and drop the padding.
_MAXIMUM_BY_SLAB = """
    {result}_slabs = Scan<num_scan_inputs = 1, body = slab (int32[?, ?] {result}_slab) => (float[?, ?] {result}_part) {{
        {result}_gathered = Gather({values}, {result}_slab)
        {result}_part = ReduceMax<keepdims = 0>({result}_gathered, slab_one)
    }}>({indices}_slabs)
    {result}_padded = Flatten<axis = 2>({result}_slabs)
    {result} = Slice({result}_padded, slab_zero, {indices}_rows, slab_zero)
"""
_CONSTANTS = {"slab_zero": 0, "slab_one": 1, "slab_rest": -1}  # that the templates use


def reduce_in_slabs(graph: onnx.GraphProto) -> None:
    """Replace each Gather that feeds a ReduceMax, and that ReduceMax, by a loop over slabs."""
    gathers = {node.output[0]: node for node in graph.node if node.op_type == "Gather"}
    maximum_inputs = {node.input[0] for node in graph.node if node.op_type == "ReduceMax"}
    replaced = maximum_inputs & gathers.keys()  # the names of the gathered tensors
    index_inputs = {gathers[name].input[1] for name in replaced}

    nodes = []
    for indices in sorted(index_inputs):
        nodes += _parse_nodes(_SPLIT_INTO_SLABS.format(indices=indices, slab=SLAB_INPUT))
    for node in graph.node:
        if node.op_type == "ReduceMax" and node.input[0] in replaced:
            values, indices = gathers[node.input[0]].input
            nodes += _parse_nodes(_MAXIMUM_BY_SLAB.format(values=values, indices=indices, result=node.output[0]))
        elif node.output[0] not in replaced:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)

    graph.input.append(onnx.helper.make_tensor_value_info(SLAB_INPUT, onnx.TensorProto.INT64, [1]))
    for name, value in _CONSTANTS.items():
        graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.INT64, [1], [value]))


def _parse_nodes(text: str) -> list[onnx.NodeProto]:
    graph = onnx.parser.parse_graph(f"nodes () => () {{{text}}}")
    return list(graph.node)
