"""No instruction runs on a processor that lacks it. qemu-user hides features from us, one at a time."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from isolated import linux_only, unsanitized

from xruntime import _native

pytestmark = [pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86-64"), linux_only, unsanitized]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def output_of(*command):
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()


PRINT_LEVEL = """
#include <cstdio>
#include <cstdlib>
#include "runtime/cpu/x86_level.h"

int main(int count, char** words) {
  const auto word = [&](int i) { return static_cast<unsigned>(std::atoll(words[i])); };
  const auto features = count > 1 ? xrt::X86Features{~0U, word(1), ~0U, word(2)} : xrt::x86_features();
  std::printf("%d", xrt::x86_level(features));
}
"""


@pytest.fixture(scope="module", params=[pytest.param(name, marks=needs(name)) for name in ("g++", "clang++")])
def print_level(request, tmp_path_factory):
    """A program without NumPy, which would itself refuse or misread some of these processors."""
    source = tmp_path_factory.mktemp("level") / "level.cpp"
    source.write_text(PRINT_LEVEL)
    program = source.with_suffix("")
    output_of(request.param, "-std=c++20", "-I", Path(__file__).parents[2] / "native", source, "-o", program)
    return program


@needs("qemu-x86_64")
def test_each_missing_feature_lowers_the_level(print_level):
    expected = {"Haswell": 3, "EPYC": 3, "IvyBridge": 2, "Nehalem": 2, "core2duo": 1, "qemu64": 1}
    expected |= {f"Haswell,-{name}": 2 for name in ("avx", "avx2", "fma", "f16c", "movbe", "bmi2", "abm", "xsave")}
    expected |= {"Haswell,-bmi1,-avx2": 2, "IvyBridge,+fma,+movbe,+abm,+avx2,+bmi1": 2}
    expected |= {f"Nehalem,-{name}": 1 for name in ("pni", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "lahf-lm")}
    assert {cpu: int(output_of("qemu-x86_64", "-cpu", cpu, print_level)) for cpu in expected} == expected


def test_avx512_needs_every_part_and_the_support_of_the_system(print_level):
    """qemu has no AVX-512, so these are the bits that Intel's manual gives for CPUID 7 and XCR0."""

    def level(structured=-1, saved=-1):
        return int(output_of(print_level, str(structured), str(saved)))

    assert level() == 4
    assert [level(structured=~(1 << bit)) for bit in (16, 17, 28, 30, 31, 3, 5, 8)] == [3, 3, 3, 3, 3, 2, 2, 2]
    assert [level(saved=~(1 << bit)) for bit in (5, 6, 7, 1, 2)] == [3, 3, 3, 2, 2]


@needs("qemu-x86_64")
def test_float16_on_a_processor_with_avx2_but_no_f16c():
    program = "import numpy as np, xruntime as xrt; print(xrt.backends(), xrt.compile(np.add)(*np.ones((2, 1), 'f2')))"
    printed = output_of("qemu-x86_64", "-cpu", "Haswell,-f16c", sys.executable, "-c", program)
    assert printed == "['baseline', 'reference'] [2.]"


@needs("objdump")
def test_newer_instructions_stay_in_their_own_kernel_sets():
    """A static initialiser runs on any processor, and the linker keeps any one copy of a shared inline function."""
    listing = output_of("objdump", "--disassemble", "--no-show-raw-insn", "--no-addresses", _native.__file__)
    functions = re.findall(r"^<(.+)>:\n((?:\t.*\n)+)", listing, re.MULTILINE)
    if not any("avx2" in name for name, _ in functions):
        pytest.skip("the extension is stripped")
    needs_avx2 = re.compile(r"\t(v[a-z]|andn |bextr|bls[imr]|bzhi|lzcnt|movbe|mulx|pdep|pext |(ror|sar|shl|shr)x)")
    needs_avx512 = re.compile(r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)")
    assert [name for name, code in functions if "avx" not in name and needs_avx2.search(code)] == []
    assert [name for name, code in functions if "avx512" not in name and needs_avx512.search(code)] == []
