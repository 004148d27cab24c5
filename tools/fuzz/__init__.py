"""Random kernels, run in the simulator and compared with the same IR on the host. See __main__.py for the command."""
