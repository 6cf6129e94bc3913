"""Drafts of study files, and the shipped examples."""
