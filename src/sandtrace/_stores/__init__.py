"""Log stores behind one protocol."""
