"""Splits, scores and their uncertainty."""
