"""Random jobs, an oracle for them that is built on PyTorch, and the comparison of the two."""
