"""The systems that need no network: Lincoln Laboratory's, their successors, and `svm-gmm`.

An ear reduces a passage of speech to an array, and a model compares such arrays. `system.Classical` makes a whole
system of one model for each band.
"""
