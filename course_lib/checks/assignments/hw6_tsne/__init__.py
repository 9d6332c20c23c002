"""The checks of Assignment 6. Each module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw6_tsne", "t-SNE")
