"""The host-neutral core: spans, audit events, hooks and usage. Depends on the OTel API only."""
