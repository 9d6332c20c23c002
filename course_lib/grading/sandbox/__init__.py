"""Run students' code in a child process that holds nothing worth stealing.

The grader keeps the checks, the seeds and the scores. It starts a fresh interpreter, the fork
``server``, which loads NumPy and then only ever forks. Each ``child`` puts on its ``guards``,
receives the statements that one exercise needs, and answers calls over the ``wire``.
``process`` is the grader's side of all this, and ``selftest`` tries the guards before a run.

``surroundings`` makes the child a place where notebooks' code works, with ``stand_ins`` for some
libraries, ``threads`` that take turns, and statements that are run ``piecemeal``.
"""
