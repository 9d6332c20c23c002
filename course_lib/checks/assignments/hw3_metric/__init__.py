"""The checks of Assignment 3. Each module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw3_metric", "Learning a distance")
