"""Proofs of rules and of known bits. docs/rules.md says what a proof covers."""
