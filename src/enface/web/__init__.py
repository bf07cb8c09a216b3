"""The page and the HTTP API behind `enface serve`."""
