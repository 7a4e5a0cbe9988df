"""Traversals of the lineage of datasets, columns and lab entities."""
