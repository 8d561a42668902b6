"""Results in the formats of other programs. Each takes what `jcoexp.get` returns."""
