"""Random changes to a model. Each takes a `random.Random` and an `onnx.ModelProto`, which it changes in place."""

import contextlib

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

SMALL = [-2, -1, 0, 0, 1, 1, 2, 3, 4, 7]
INTEGERS = [*SMALL, *SMALL, -100, 100, 2**16, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 2.0, 1e-30, 1e30, np.inf, np.nan]
TEXTS = [b"", b"\xff", b"SAME_UPPER", b"SAME_LOWER", b"VALID", b"LEAF", b"BRANCH_EQ", b"bidirectional", b"max", b"Relu"]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def graphs(graph):
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    return [graph, *[found for each in inner for found in graphs(each)]]


def nodes(model):
    return [node for top in (model.graph, *model.functions) for graph in graphs(top) for node in graph.node]


def tensors(model):
    attributes = [each.t for node in nodes(model) for each in node.attribute if each.HasField("t")]
    return [*model.graph.initializer, *attributes]


def change_list(rng, items, choices):
    place, how = rng.randrange(len(items) + 1), rng.randrange(8)
    if how == 0:
        del items[place:]
    elif how == 1:
        items[:] = rng.sample(list(items), len(items))
    elif how == 2 or not items:
        items.insert(place, rng.choice(choices))
    else:
        items[place % len(items)] = rng.choice(choices)


def changed_array(rng, array):
    array, how = np.array(array), rng.randrange(7)
    if how == 0:
        return array.astype(rng.choice(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "u8", "?"]))
    if how < 4 or not array.size:
        shape = list(array.shape)
        change_list(rng, shape, [0, 1, 1, 2, 3, 8])
        return np.resize(array, shape)
    array.flat[rng.randrange(array.size)] = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS))
    return array


def attribute(rng, model):
    """One that the node has, or one that its operator may have."""
    node = rng.choice(nodes(model))
    known = (
        onnx.defs.get_schema(node.op_type, node.domain).attributes if onnx.defs.has(node.op_type, node.domain) else {}
    )
    name = rng.choice([*sorted(known), *[each.name for each in node.attribute] * 2])
    found = next((each for each in node.attribute if each.name == name), None)
    if found is None:
        found = node.attribute.add(name=name, type=int(known[name].type))
    elif rng.random() < 0.1:
        return node.attribute.remove(found)
    if rng.random() < 0.05:
        found.type = rng.choice(AttributeProto.AttributeType.values())
    found.i, found.f, found.s = rng.choice(INTEGERS), rng.choice(FLOATS), rng.choice(TEXTS)
    for items, choices in [(found.ints, INTEGERS), (found.floats, FLOATS), (found.strings, TEXTS)]:
        change_list(rng, items, choices)
    used = AttributeProto.AttributeType.Name(found.type).lower()
    for field in {"i", "f", "s", "ints", "floats", "strings"} - {used if used.endswith("s") else used[0]}:
        found.ClearField(field)


def weight(rng, model):
    tensor = rng.choice(tensors(model))
    with contextlib.suppress(Exception):  # an earlier change has damaged it
        tensor.CopyFrom(numpy_helper.from_array(changed_array(rng, numpy_helper.to_array(tensor)), tensor.name))


def weight_header(rng, model):
    tensor = rng.choice(tensors(model))
    if rng.random() < 0.5:
        change_list(rng, tensor.dims, INTEGERS)
    else:
        tensor.data_type = rng.randrange(30)


def external_data(rng, model):
    """The fuzzer writes `data` beside the model."""
    tensor, numbers = rng.choice(tensors(model)), [*map(str, INTEGERS), "", "x", "²", "0x10", *["0"] * 20]
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=rng.choice(["", ".", "no", "data/", "\0", "x" * 300, *["data"] * 6]))
    for key in ("offset", "length"):
        tensor.external_data.add(key=key, value=rng.choice(numbers))


def wiring(rng, model):
    node = rng.choice(nodes(model))
    names = ["", "", *node.input, *[name for each in rng.choices(nodes(model), k=2) for name in each.output]]
    change_list(rng, *((node.input, names) if rng.random() < 0.7 else (node.output, [*names, "new", "newer"])))


def operator(rng, model):
    rng.choice(nodes(model)).op_type = rng.choice([*OPERATORS, *[each.name for each in model.functions] * 50])


def opset(rng, model):
    rng.choice(model.opset_import).version = rng.choice([*range(-1, 30), 2**40])


def ports(rng, model):
    graph = rng.choice(graphs(model.graph))
    items, how = rng.choice([graph.input, graph.output, graph.node]), rng.randrange(3)
    item = rng.choice(items)
    if how == 0:
        items.remove(item)
    elif how == 1 or isinstance(item, onnx.NodeProto):
        items.append(item)
    else:
        item.type.CopyFrom(helper.make_tensor_type_proto(rng.randrange(30), rng.choices(INTEGERS, k=rng.randrange(4))))


MUTATIONS = [*[attribute] * 5, *[weight] * 5, wiring, wiring, weight_header, external_data, operator, opset, ports]


def changed_bytes(rng, data):
    place, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 2, 8, 64])
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[place : place + length])
    middle = rng.choice([flipped, flipped, flipped, b"", b"\xff" * length, bytes(length), rng.randbytes(length + 1)])
    return data[:place] + (middle + data[place + length :] if rng.random() < 0.9 else b"")


def mutant(rng, original, arrays):
    """A model's bytes, and its inputs by name. Some inputs have become weights, so that those can change too."""
    model = onnx.ModelProto.FromString(original.SerializeToString())
    feed, share = {}, rng.choice([0, 0.5, 1])
    for port, array in zip(list(model.graph.input), map(np.asarray, arrays), strict=True):
        if rng.random() < (share if feed else share / 2):
            model.graph.input.remove(port)
            model.graph.initializer.append(numpy_helper.from_array(array, port.name))
            continue
        if rng.random() < 0.15 and array.dtype.kind in "biuf":
            array = changed_array(rng, array)
            port.type.CopyFrom(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), None))
        feed[port.name] = array
    if rng.random() < 0.15:
        return changed_bytes(rng, model.SerializeToString()), feed
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        while True:
            with contextlib.suppress(IndexError):  # it has nothing of that kind to choose from
                rng.choice(MUTATIONS)(rng, model)
                break
    return model.SerializeToString(), feed
