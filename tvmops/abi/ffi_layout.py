"""The C structures of tvm-ffi and DLPack, for code that reads or writes them without their headers."""

from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16


class TypeIndex:
    """What an `AnyValue` holds."""

    NONE, INT, BOOL, FLOAT, DL_TENSOR, TENSOR, ARRAY = 0, 1, 2, 3, 7, 70, 71


class AnyValue(Structure):
    """TVMFFIAny: one argument of a packed function, or one item of an array."""

    _fields_ = (("type_index", c_int64), ("value", c_int64))


class DLTensor(Structure):
    _fields_ = (
        *(("data", c_int64), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)),
        *(("type_code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", c_int64), ("strides", c_int64), ("byte_offset", c_int64)),
    )


_HEADER = (("strong_count", c_int32), ("weak_count", c_int32), ("type_index", c_int64), ("deleter", c_int64))
"""The start of every object."""


class TensorObject(Structure):
    _fields_ = (*_HEADER, ("tensor", DLTensor))


class ArrayObject(Structure):
    _fields_ = (*_HEADER, ("data", c_int64), ("size", c_int64), ("capacity", c_int64), ("data_deleter", c_int64))


class ErrorObject(Structure):
    _fields_ = (*_HEADER, ("kind", c_int64), ("kind_size", c_int64), ("message", c_int64))
