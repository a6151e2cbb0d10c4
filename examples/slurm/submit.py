"""Submit a study's pending runs. From the workspace: python submit.py NAME [OPTIONS FOR SBATCH]"""

import re
import subprocess
import sys
from pathlib import Path

import evalkit

name, *options = sys.argv[1:]
config = subprocess.check_output(["scontrol", "show", "config"], text=True)
[size] = re.findall(r"MaxArraySize\s*=\s*(\d+)", config)
script = Path(__file__).with_name("array.sh")
for part in evalkit.jobs(name, max_array_size=int(size)).arrays:
    command = ["sbatch", f"--array={part.array}", *options, script, name, str(part.offset)]
    subprocess.run(command, check=True)
