"""Move-level measures, after Guo et al. (arXiv:2608.07490). The definitions are ours."""
