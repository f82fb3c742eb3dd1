"""The dashboard's server: its launch, addresses, browser tokens and shared training service."""
