"""Recordings and who made them."""
