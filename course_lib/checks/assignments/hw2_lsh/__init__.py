"""The checks of Assignment 2. Each module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw2_lsh", "Nearest neighbours and locality-sensitive hashing")
