"""Makes the instructions in a library that ask for the CPU's features illegal, so that trap.cpp answers them."""

import re
import subprocess
import sys
from pathlib import Path

REPLACEMENTS = {"cpuid": (b"\x0f\xa2", b"\x0f\x0b"), "xgetbv": (b"\x0f\x01\xd0", b"\x0f\xb9\xd0")}

library = Path(sys.argv[1])
code = bytearray(library.read_bytes())
listing = subprocess.check_output(["objdump", "--disassemble", "--no-show-raw-insn", library], text=True)
for address, name in re.findall(r"^ *(\w+):\t(cpuid|xgetbv)\b", listing, re.MULTILINE):
    old, new = REPLACEMENTS[name]
    place = slice(int(address, 16), int(address, 16) + len(old))
    assert code[place] == old, "the code's addresses are not its offsets in the file"
    code[place] = new
library.write_bytes(code)
