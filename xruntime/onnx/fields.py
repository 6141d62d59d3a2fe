"""The numbers of the fields of onnx.proto that we read, by message."""


class ModelProto:
    IR_VERSION, GRAPH, OPSET_IMPORT, FUNCTIONS = 1, 7, 8, 25
    PRODUCER_NAME, DOMAIN, MODEL_VERSION, DOC_STRING, METADATA_PROPS = 2, 4, 5, 6, 14


class OperatorSetIdProto:
    DOMAIN, VERSION = 1, 2


class FunctionProto:
    NAME, INPUT, OUTPUT, NODE, OPSET_IMPORT, DOMAIN, ATTRIBUTE_PROTO, OVERLOAD = 1, 4, 5, 7, 9, 10, 11, 13


class GraphProto:
    NODE, INITIALIZER, INPUT, OUTPUT, SPARSE_INITIALIZER = 1, 5, 11, 12, 15
    NAME, DOC_STRING = 2, 10


class NodeProto:
    INPUT, OUTPUT, NAME, OP_TYPE, ATTRIBUTE, DOMAIN, OVERLOAD = 1, 2, 3, 4, 5, 7, 8


class AttributeProto:
    NAME, F, I, S, T, G, FLOATS, INTS, STRINGS = range(1, 10)  # noqa: E741
    TYPE, REF_ATTR_NAME, SPARSE_TENSOR = 20, 21, 22


class AttributeType:
    """The values of `AttributeProto.TYPE`."""

    FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS = range(1, 9)
    SPARSE_TENSOR, TYPE_PROTO, COUNT = 11, 13, 15


class ValueInfoProto:
    NAME, TYPE = 1, 2


class TypeProto:
    TENSOR, SEQUENCE, MAP, OPAQUE, SPARSE_TENSOR, OPTIONAL = 1, 4, 5, 7, 8, 9


class SequenceTypeProto:
    ELEM_TYPE = 1


class MapTypeProto:
    KEY_TYPE = 1


class TensorTypeProto:
    ELEM_TYPE, SHAPE = 1, 2


class TensorShapeProto:
    DIM = 1


class DimensionProto:
    VALUE, PARAM = 1, 2


class TensorProto:
    DIMS, DATA_TYPE, FLOAT_DATA, INT32_DATA, INT64_DATA, NAME, RAW_DATA = 1, 2, 4, 5, 7, 8, 9
    STRING_DATA, DOUBLE_DATA, UINT64_DATA, EXTERNAL_DATA, DATA_LOCATION = 6, 10, 11, 13, 14


class SparseTensorProto:
    VALUES, INDICES, DIMS = 1, 2, 3


class StringStringEntryProto:
    KEY, VALUE = 1, 2
