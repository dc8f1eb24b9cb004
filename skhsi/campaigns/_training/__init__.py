"""Gather training samples from files, with the groups that must not be split."""
