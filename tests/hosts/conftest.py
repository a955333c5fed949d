from tests.sandbox.recording import no_swallowed_faults, recording

__all__ = ["no_swallowed_faults", "recording"]
