"""Receipts: what ran, on which model, and how far that is proven."""
