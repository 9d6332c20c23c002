"""The checks of Assignment 4. Each module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw4_spectral", "k-means and spectral clustering")
