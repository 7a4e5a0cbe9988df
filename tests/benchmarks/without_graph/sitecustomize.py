"""On PYTHONPATH, this disables graph derivation in the projector, to measure the graph's cost."""

import sys

if "projector" in sys.orig_argv:
    from thalweg_streams.graph.projector import GraphProjector

    GraphProjector.add_event = lambda *_: None
