"""Registration, the seed registry and the audit."""
