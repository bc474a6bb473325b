"""Runs engines on the nodes of a Ray cluster.

Work has four names on its way from a job to an engine:

- A `Cell` (farm.plan) is one model, target and path of a job, before any node is chosen.
- A run is a cell on one node in one sweep. It is stored, and gets a verdict.
- An `Order` (farm_workers.protocol) asks an engine for one path over some prompts. Each run is one order, and
  has its id as the order's key. References, twins and `farm explain` need orders too, and these are not runs.
- An `Assignment` is one target's orders on one node. The `Dispatcher` has the node provisioned, and then
  scored by one Ray task, which gives the orders to an engine process in a `Request`.
"""
