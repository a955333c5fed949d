"""One record type, and the formats that become it."""
