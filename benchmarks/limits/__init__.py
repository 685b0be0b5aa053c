"""Cost limits on an inventory and on Hopper, and PPO against the optimum of Zipkin's inventories."""
