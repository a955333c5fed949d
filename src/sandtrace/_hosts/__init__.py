"""One adapter per sandbox library: wrap points and translation, no telemetry logic."""
