"""From a class's download to a gradebook.

=============== ================================================================
``uploads``     lists and reads a folder or a zip, within limits
``submissions`` sorts the files by student
``cells``       turns a notebook or a script into cells of plain Python
``names``       says which global names a statement touches
``statements``  cuts cells into top-level statements
``bindings``    lists the statements that set or change each name
``program``     finds the statements that one exercise needs
``sandbox``     runs those statements in a confined child process
``runner``      passes the checks' calls to that child
``work``        picks the file to mark from those that a student sent
``marking``     marks one submission
``classroom``   marks them all, on every core
``results``     stores the marks, and writes ``grades.csv``
``similarity``  finds near-copies
``reports``     writes the feedback pages and the class report
``gradebook``   fills in a Canvas or Moodle export
``gradescope``  packs and runs the Gradescope autograder
``release``     generates the student notebooks from the solutions
=============== ================================================================
"""
