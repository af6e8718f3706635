import os
import subprocess
import sys
import types

import pytest

from cuda_clinic.emulator import compile as compiler
from cuda_clinic.emulator.advice import advice
from cuda_clinic.emulator.compile import CompileError, Diagnostic, compile_cuda
from cuda_clinic.emulator.parse import parse

SCALE = 'extern "C" __global__ void scale(float* x) { x[0] *= FACTOR; }'


def diagnostics(source, **arguments):
    with pytest.raises(CompileError) as caught:
        compile_cuda(source, **arguments)
    return caught.value.diagnostics


def test_defaults_are_those_of_cupy():
    ptx = compile_cuda("float three() { if constexpr (true) return 3; }\n" + SCALE, ["-DFACTOR=three()"]).ptx
    assert "mul.ftz.f32" in ptx
    assert ".loc" in ptx
    assert parse(ptx).target == ("sm_90",)


def test_cupy_overrides_the_users_ftz_but_not_the_standard():
    ptx = compile_cuda("static_assert(__cplusplus == 202002L);" + SCALE, ["-DFACTOR=3", "-ftz=false", "-std=c++20"]).ptx
    assert "mul.ftz.f32" in ptx


@pytest.mark.parametrize(("asked", "target"), [(80, "sm_80"), (91, "sm_90"), (35, "sm_75")])
def test_architecture_is_the_nearest_that_nvrtc_has(asked, target):
    assert parse(compile_cuda("", architecture=asked).ptx).target == (target,)


@pytest.mark.parametrize("arguments", [{"debug": True}, {"options": ["-G"]}])
def test_debug_build_has_no_warning(arguments):
    compiled = compile_cuda(SCALE.replace("FACTOR", "2"), **arguments)
    assert "debug" in parse(compiled.ptx).target
    assert compiled.log == ""


def test_name_expressions_instantiate_templates():
    compiled = compile_cuda("template <class T> __global__ void fill(T* x) { *x = 1; }", name_expressions=["fill<int>"])
    assert compiled.lowered_names == {"fill<int>": "_Z4fillIiEvPT_"}
    assert list(parse(compiled.ptx).functions) == ["_Z4fillIiEvPT_"]


def test_headers_are_found_and_their_code_gets_the_users_line():
    headers = ("cuda_fp16.h", "cuda_bf16.h", "cooperative_groups.h", "cuda/std/cstdint", "cuda/atomic")
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += 'extern "C" __global__ void k(cuda::atomic<int>* n) {\n n->fetch_add(1);\n}'
    body = parse(compile_cuda(source).ptx).functions["k"].body
    assert [instruction.line for instruction in body if instruction.opcode == "atom"] == [7]


def test_errors_have_their_lines_and_warnings_are_not_errors():
    assert diagnostics("void f() {\n int unused;\n}\nvoid g() { x = 1; }\nint h() { return y; }") == (
        Diagnostic(4, 'identifier "x" is undefined'),
        Diagnostic(5, 'identifier "y" is undefined'),
    )


def test_missing_header():
    assert diagnostics("\n#include <stdio.h>") == (Diagnostic(2, 'cannot open source file "stdio.h"'),)


def test_error_inside_a_header_is_placed_where_the_template_was_used(tmp_path):
    (tmp_path / "twice.h").write_text("template <class T> T twice(T x) { return x * 2; }")
    source = '#include "twice.h"\nstruct S {};\nvoid f() { twice(S{}); }'
    assert [found.line for found in diagnostics(source, options=[f"-I{tmp_path}"])] == [3]


@pytest.mark.parametrize(("header", "unavailable"), [("cupy/carray.cuh", "cupy/carray.cuh"), ("stdio.h", None)])
def test_a_header_that_only_the_emulator_lacks_is_told_apart(header, unavailable):
    with pytest.raises(CompileError) as caught:
        compile_cuda(f"#include <{header}>")
    assert caught.value.unavailable_header == unavailable


@pytest.mark.parametrize(
    ("declaration", "complaint"),
    [
        ("float get(int);", "Unresolved extern function"),
        ("__shared__ float s[12289]; float get(int i) { s[i] = 1; return s[0]; }", "too much shared data"),
        ("__constant__ float c[20000]; float get(int i) { return c[i]; }", "too much global constant data"),
    ],
)
def test_errors_that_only_the_assembler_finds(declaration, complaint):
    (error,) = diagnostics(declaration + "__global__ void k(float* x) { *x = get(threadIdx.x); }")
    assert complaint in error.message
    assert not error.message.startswith("ptxas")


def test_shared_memory_up_to_the_limit_compiles():
    source = "__global__ void k(float* x) { __shared__ float s[12288]; s[threadIdx.x] = 1; *x = s[0]; }"
    assert "[49152]" in compile_cuda(source).ptx


def test_errors_without_a_line():
    assert diagnostics("", options=["--nonsense"]) == (Diagnostic(0, "unrecognized option --nonsense found"),)
    (unknown_name,) = diagnostics("\n", name_expressions=["absent<int>"])[:1]
    assert unknown_name.line == 0
    assert "absent" in unknown_name.message


def test_equal_requests_compile_once_and_write_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert compile_cuda(SCALE, ["-DFACTOR=5"]) is compile_cuda(SCALE, ("-DFACTOR=5",))
    assert compile_cuda(SCALE, ["-DFACTOR=5"]).ptx != compile_cuda(SCALE, ["-DFACTOR=6"]).ptx
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("library", "folders"),
    [
        ("targets/sbsa-linux/lib", ["targets/sbsa-linux/include", "targets/sbsa-linux/include/cccl"]),
        ("nvidia/cu13/lib", ["nvidia/cu13/include", "nvidia/cu13/include/cccl"]),
        ("nvidia/cuda_nvrtc/lib", ["nvidia/cuda_runtime/include", "nvidia/cuda_cccl/include"]),
        ("usr/lib/aarch64-linux-gnu", ["usr/include"]),
    ],
)
def test_the_headers_are_those_of_the_loaded_nvrtc(tmp_path, monkeypatch, library, folders):
    headers = {"cuda_fp16.h": folders[0], "crt/host_defines.h": folders[0], "cuda/std/type_traits": folders[-1]}
    for marker, folder in headers.items():
        for path in (
            tmp_path / folder / marker,
            tmp_path / "nvidia/cu13/include" / marker.replace("cuda/", "cccl/cuda/"),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    compiler.warm()
    loaded = types.SimpleNamespace(abs_path=tmp_path / library / "libnvrtc.so")
    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", lambda name: loaded)
    assert compiler.include_folders.__wrapped__() == tuple(tmp_path / folder for folder in folders)


def python(code):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_missing_nvrtc_names_the_remedy():
    result = python("import sys; sys.modules['cuda'] = None; from cuda_clinic.emulator.compile import warm; warm()")
    assert "MachineError: The emulator needs NVIDIA's runtime compiler" in result.stderr
    assert "pip install" in result.stderr


def test_warming_leaves_one_thread_and_a_forked_child_can_compile():
    result = python("""
import os
from cuda_clinic.emulator.compile import compile_cuda, warm
warm()
print(len(os.listdir("/proc/self/task")), flush=True)
if os.fork() == 0:
    os._exit(7 * (".entry" in compile_cuda("__global__ void k() {}").ptx))
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert result.stdout.split() == ["1", "7"]


@pytest.mark.parametrize("name", ["INFINITY", "NAN", "HUGE_VAL", "M_PI", "FLT_MAX", "INT_MAX", "uint8_t(1)"])
def test_following_the_advice_for_a_missing_name_mends_the_kernel(name):
    source = f"__global__ void k(double* x) {{ *x = {name}; }}"
    with pytest.raises(CompileError) as refusal:
        compile_cuda(source)
    remedy = advice(refusal.value.diagnostics[0].message).split("`")[-2]
    assert compile_cuda(f"{remedy}\n{source}" if remedy.startswith("#") else source.replace(name, remedy)).ptx


@pytest.mark.parametrize(("header", "words"), [("math.h", "Leave it out"), ("stdint.h", "<cuda/std/cstdint>")])
def test_advice_for_a_missing_header(header, words):
    with pytest.raises(CompileError) as refusal:
        compile_cuda(f"#include <{header}>")
    assert words in advice(refusal.value.diagnostics[0].message)


def test_no_advice_for_a_misspelt_name():
    assert advice('identifier "treadIdx" is undefined') is None
