"""LFHN, the local feature hierarchy network: a classifier for one closed set of people."""
