"""Derivation of runs, the catalog and the lineage graph. The result does not depend on event order."""
