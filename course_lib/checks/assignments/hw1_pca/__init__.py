"""The checks of Assignment 1. Each module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw1_pca", "Random projections and principal components")
