"""The checks of Assignment 5. Each numbered module adds the exercises of one part."""

from course_lib.checks import Assignment

assignment = Assignment("hw5_simclr", "Contrastive learning")
