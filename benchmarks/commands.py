"""Start-up times: --help and a one-sentence predict beside their imports, and a finished experiment's rerun.

python benchmarks/commands.py [EXPERIMENT.toml]      (default: the demo; it is run once first)
"""

import statistics
import subprocess
import sys
import tempfile
import time


def seconds(*arguments):
    times = []
    for _ in range(6):
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


help_time, import_time = seconds("-m", "llm_etre", "--help"), seconds("-c", "import openai, pandas")
print(f"--help {help_time:.2f} s, the imports {import_time:.2f} s: {help_time / import_time:.0%}")
sentence = "She <e1>packed</e1>, then <e2>left</e2>."
libraries = "import torch; from transformers import AutoModel, AutoTokenizer, RobertaModel"
predict_time, import_time = seconds("-m", "llm_etre", "predict", sentence), seconds("-c", libraries)
print(f"predict {predict_time:.2f} s, the imports {import_time:.2f} s")
with tempfile.TemporaryDirectory() as folder:
    command = ["run", sys.argv[1]] if sys.argv[1:] else ["demo"]
    print(f"rerun {seconds('-m', 'llm_etre', *command, '-o', folder):.2f} s")
