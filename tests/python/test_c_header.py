"""The C headers keep up with the C++ ones, and the tests in tests/c with the C headers."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def read(folder: str, *patterns: str) -> str:
    text = "".join(file.read_text() for pattern in patterns for file in sorted((ROOT / folder).glob(pattern)))
    return re.sub(r"//.*", "", text)


def snake(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


C = read("include/attnjit", "c.h", "c_emulator.h")
C_STRUCTS = {
    name: re.findall(r"(\w+)(?:\[\w+\])?;", body)
    for name, body in re.findall(r"typedef struct attnjit_(\w+) \{(.*?)\}", C, re.DOTALL)
}
C_ENUMS = {
    name: re.findall(r"ATTNJIT_(\w+)", body)
    for name, body in re.findall(r"typedef enum attnjit_(\w+) \{(.*?)\}", C, re.DOTALL)
}
C_FUNCTIONS = set(re.findall(r"\battnjit_(\w+)\(", C))

# All of spec.h is JSON in C.
CPP = read("include/attnjit", "*.h").replace(read("include/attnjit", "spec.h"), "")
CPP_TYPES = re.findall(r"^(struct|class) (?:ATTNJIT_API )?(\w+) \{$(.*?)^(?:\};| private:)", CPP, re.DOTALL | re.M)
CPP_STRUCTS = {snake(name): body for kind, name, body in CPP_TYPES if kind == "struct"}
CPP_CLASSES = {snake(name): body for kind, name, body in CPP_TYPES if kind == "class"}
CPP_ENUMS = {name: re.findall(r"\w+", body) for name, body in re.findall(r"enum class (\w+) \{(.*?)\}", CPP, re.DOTALL)}

PASSED_AS_ARGUMENTS = {
    "workspace": ["data", "bytes"],
    "prefix": ["of", "tokens"],
    "bundle_item": ["spec", "operation", "arch"],
    "model_part": ["spec", "operation"],
}
RENAMED_FIELDS = {"compile": "no_compile", "zero_padding": "no_zero_padding", "choices": "choice_count"}
RENAMED_ENUMS = {"DType": ("dtype", "DTYPE"), "ErrorCode": ("status", "ERROR"), "EventKind": ("event_kind", "EVENT")}
ONLY_IN_C = {"OK", "ERROR_INTERNAL", "ERROR_OUT_OF_MEMORY", "DTYPE_DEFAULT", "ARCH_DEFAULT"}
RENAMED_METHODS = {"kernels": "kernel", "items": "item", "parts": "part", "notes": "note"}
# A schedule's getters give back the caller's own arguments, and `data` is internal.
ONLY_IN_CPP = {"schedule_batch", "schedule_capacity", "schedule_workspace", "schedule_surveyed"}
ONLY_IN_CPP |= {"plan_data", "bundle_data", "dispatch_data"}


def test_the_headers_are_understood():
    assert {"tensor", "batch", "planner_options", "emulator_options"} <= CPP_STRUCTS.keys() & C_STRUCTS.keys()
    assert {"planner", "dispatch", "paged_cache", "emulator"} <= CPP_CLASSES.keys()
    assert {"Arch", *RENAMED_ENUMS} <= CPP_ENUMS.keys()


@pytest.mark.parametrize("name", CPP_STRUCTS)
def test_c_has_each_field(name):
    fields = re.findall(r"^  (?!static )\w[^=\n]* (?!const;)(\w+)(?:\{.*\}| = .*)?; *$", CPP_STRUCTS[name], re.M)
    assert fields
    in_c = PASSED_AS_ARGUMENTS.get(name) or C_STRUCTS[name]
    assert {RENAMED_FIELDS.get(field, field) for field in fields} - set(in_c) == set()


@pytest.mark.parametrize("name", CPP_ENUMS)
def test_c_has_each_value_in_order(name):
    c_name, prefix = RENAMED_ENUMS.get(name, (snake(name), snake(name).upper()))
    shared = [value for value in C_ENUMS[c_name] if value not in ONLY_IN_C]
    assert shared == [f"{prefix}_{value.upper()}" for value in CPP_ENUMS[name]]


@pytest.mark.parametrize("name", CPP_CLASSES)
def test_c_has_each_method(name):
    methods = re.findall(r"^  \S[^(\n]* ([a-z_]+)\(", CPP_CLASSES[name], re.M)
    assert methods
    assert {f"{name}_{RENAMED_METHODS.get(method, method)}" for method in methods} - ONLY_IN_CPP - C_FUNCTIONS == set()


def test_the_whole_layout_is_pinned():
    layout = read("tests/c", "layout.c")
    lines = [f"FIELD({name}, {field}," for name, fields in C_STRUCTS.items() for field in set(fields) - {"reserved"}]
    lines += [f"FIXED({name}," for name, fields in C_STRUCTS.items() if "struct_size" not in fields]
    lines += [f"VALUE({value}," for values in C_ENUMS.values() for value in values]
    assert [line for line in lines if line not in layout] == []


def test_each_function_is_tried_with_null_pointers():
    used = re.findall(
        r"(?:call\(|get<.*?>\(|get_text\(|expect_same\(|Owned<\w+, )attnjit_(\w+)", read("tests/c", "*.*")
    )
    assert C_FUNCTIONS - set(used) == {"version", "last_error"}


def test_the_c_interface_uses_only_the_public_api():
    included = set(re.findall(r'#include "(?!attnjit/|c/)(.*)"', read("src/c", "*")))
    assert included == {"support/fail.h", "spec/limits.h"}
