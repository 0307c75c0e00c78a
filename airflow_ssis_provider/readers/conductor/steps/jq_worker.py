"""
Runs jq programs, in a process of its own: jq has no limits on time or memory, and shows programs the environment.

A request is three lines: a slot's name, a program with its arguments if the slot is to take a new one, and an input.
An answer is one line: the list of results, or the text of an error.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Any


def serve(library: str, seconds: float, memory: int) -> None:
    sys.path.append(library)
    import jq  # type: ignore[import-not-found]

    os.environ.clear()
    with suppress(ValueError):  # macOS refuses
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    programs: dict[str, Any] = {}
    while slot := sys.stdin.readline():
        program, data = sys.stdin.readline().strip(), sys.stdin.readline().strip()
        signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process
        try:
            if program:
                programs[slot] = jq.compile(*json.loads(program))
            answer = programs[slot].input_text(data).first() if data else "[]"
        except (ValueError, StopIteration) as error:
            answer = json.dumps(str(error) or "the program has halted")
        print(answer, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
