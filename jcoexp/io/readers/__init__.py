"""Readers of instruments' output and of tables. `jcoexp.io.read` chooses among them."""
