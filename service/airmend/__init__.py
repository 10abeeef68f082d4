"""airmend fills the gaps in live PM2.5 networks."""
