"""The vocabulary that the envs and the four parts share, so that none imports another."""
