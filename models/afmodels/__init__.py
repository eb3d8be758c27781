"""Learned estimators and their weights."""
