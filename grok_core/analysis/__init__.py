"""Pure measures of one network or of one run."""
