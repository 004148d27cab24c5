"""The rule language, and the one engine that combines, legalizes and selects with it."""
