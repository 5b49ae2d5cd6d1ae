"""Devices, memory and CPU kernels for torch, which the local backend and the encoder share."""
