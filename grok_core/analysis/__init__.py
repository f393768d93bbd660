"""Pure measures of one network: spectra, logit filters, neuron clusters and patching."""
