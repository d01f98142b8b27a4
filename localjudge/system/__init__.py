"""The machine around us: files, cores and memory, the network, and standard error."""
