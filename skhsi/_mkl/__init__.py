"""The classifier: its interface, and the order in which it calls the solvers."""
