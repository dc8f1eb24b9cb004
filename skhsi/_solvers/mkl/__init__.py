"""The parts of ℓp-norm multiple kernel learning."""
