"""Time some statements once, then warm, and print the seconds as JSON."""

import json
import sys
import time
import timeit

import jcoexp as jx

setup, statements, launched, longest_repeated = json.loads(sys.argv[1])
names = {"jx": jx, "result": ""}
exec(setup, names)
code = compile(statements, "case", "exec")
timer = timeit.Timer(lambda: exec(code, names))

first = timer.timeit(1)
whole, warm = time.time() - launched, []
while first < longest_repeated and sum(warm) < 1 and len(warm) < 9:
    warm.append(timer.timeit(1))
median = sorted(warm)[len(warm) // 2] if warm else None
print("\n" + json.dumps([whole, first, median, str(names["result"])]))
