"""How readings get in. Files and the topic share one set of rules."""
