"""Confines model-written Python and runs a task's tests against it. See docs/sandbox.md.

    sandbox.py confined|open FOLDER   reads {blocks, text, tests, timeout_s}, prints {status, detail}
    sandbox.py lint FOLDER            reads {tests, confined}, prints each test's fault or null
    sandbox.py inside                 the process that runs the tests, where it cannot be a fork

Input and output are JSON. FOLDER is made and removed here. Before the result, a line names each process
group that is started, so that the harness can end it if this process is killed.

The parts, in sandboxing/:

    outside   warden     starts the tests, holds them to their limits and cleans up
              usage      the processes, memory and disk that they take
              broker     makes the few system calls that Landlock cannot limit to a folder
              lint       finds tests that could not judge an answer
    inside    confine    Landlock, seccomp, the macOS profile and resource limits
              assemble   an answer's code blocks → solution.py
              demos      tells a solution from the lines that only show it off
              runner     runs the tests and reports
              failures   notices the failures that test code would lose
    both      checks     what test code checks, and what it needs of the solution
              syntax     the names that code binds, reads and changes
"""

import json
import os
import sys


def main() -> None:
    # Compiling the parts for every check would take longer than most checks do.
    sys.dont_write_bytecode = False
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    from sandboxing import lint, runner, warden

    del sys.path[0]
    sys.dont_write_bytecode = True

    mode = sys.argv[1]
    if mode == "inside":
        runner.run_job()
    job, folder = json.load(sys.stdin), sys.argv[2]
    result: object
    if mode == "lint":
        result = lint.find_faults(job["tests"], folder, job["confined"])
    else:
        result = warden.run_check(job, folder, mode == "confined")
    print(json.dumps(result), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
