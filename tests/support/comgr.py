"""Prints a code object's metadata as JSON, as read by comgr, the library that HIP reads it with."""

import ctypes
import json
import sys

EXECUTABLE, MAP, LIST = 8, 2, 3
Handle = ctypes.c_uint64
comgr = ctypes.CDLL("libamd_comgr.so.2")


def call(name, *arguments):
    status = getattr(comgr, "amd_comgr_" + name)(*arguments)
    if status != 0:
        sys.exit(f"amd_comgr_{name} failed with status {status}")


def get(name, *arguments, kind=Handle):
    result = kind()
    call(name, *arguments, ctypes.byref(result))
    return result


def convert(node):
    kind = get("get_metadata_kind", node, kind=ctypes.c_int).value
    if kind == LIST:
        count = get("get_metadata_list_size", node).value
        return [convert(get("index_list_metadata", node, Handle(i))) for i in range(count)]
    if kind == MAP:
        pairs = {}

        @ctypes.CFUNCTYPE(ctypes.c_int, Handle, Handle, ctypes.c_void_p)
        def visit(key, value, _):
            pairs[convert(Handle(key))] = convert(Handle(value))
            return 0

        call("iterate_map_metadata", node, visit, None)
        return pairs
    size = Handle()
    call("get_metadata_string", node, ctypes.byref(size), None)
    text = ctypes.create_string_buffer(size.value)
    call("get_metadata_string", node, ctypes.byref(size), text)
    return text.value.decode()


with open(sys.argv[1], "rb") as file:
    code_object = file.read()
data = get("create_data", EXECUTABLE)
call("set_data", data, Handle(len(code_object)), code_object)
json.dump(convert(get("get_data_metadata", data)), sys.stdout)
