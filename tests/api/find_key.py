"""Prints which parts of an RSA key are in the memory of a process. usage: find_key.py PID KEY_FILE"""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

pid, key_file = sys.argv[1:]
text = subprocess.check_output(["openssl", "pkey", "-in", key_file, "-noout", "-text"], text=True)
patterns = {"pem": [Path(key_file).read_bytes().splitlines()[-3]]}
for name, digits in re.findall(r"^(modulus|privateExponent|prime\d):\n((?: +.*\n)+)", text, re.MULTILINE):
    part = bytes.fromhex(digits.replace(":", ""))[16:48]
    patterns[name] = [part, part[::-1]]

found: set[str] = set()
with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
    for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
        # A sanitizer's shadow memory is too large to read.
        if (size := int(end, 16) - int(start, 16)) < 1 << 28:
            with suppress(OSError):
                memory.seek(int(start, 16))
                contents = memory.read(size)
                found |= {name for name, parts in patterns.items() if any(part in contents for part in parts)}
print(*sorted(found))
