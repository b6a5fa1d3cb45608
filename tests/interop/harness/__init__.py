"""Throwaway OpenSimulator grids, stock or behind a gateway, for the interop cases."""
