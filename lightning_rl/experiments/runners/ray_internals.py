"""All that touches Ray's private names. setup.cfg admits only the releases that are known to have them."""

import os
from typing import Any
from unittest import mock

from lightning_rl.utils.errors import import_extra

ray = import_extra("ray", "ray", "--ray")

# Despite its name, this is on any system what keeps Ray from finding its address by a socket to 8.8.8.8.
CLUSTER_SWITCH, CLUSTER_VARIABLE = "ray._private.ray_constants.ENABLE_RAY_CLUSTER", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Even with the dashboard and statistics off, this server would ask three clouds' metadata services who it is.
API_SERVER = "ray._private.node.Node.start_api_server"
ADDRESS_OPTION = "_node_ip_address"


def start_private_ray(cores: int, options: dict[str, Any]) -> None:
    """A Ray that listens on 127.0.0.1 and contacts nothing else, which its public options alone do not give."""
    with (
        mock.patch.dict(os.environ, {"RAY_USAGE_STATS_ENABLED": "0", CLUSTER_VARIABLE: "0"}),
        mock.patch(CLUSTER_SWITCH, False),
        mock.patch(API_SERVER),
    ):
        ray.init(
            "local",
            num_cpus=cores,
            resources={"TPU": 0},  # Ray describes a TPU by asking Google's metadata service
            include_dashboard=False,
            **{ADDRESS_OPTION: "127.0.0.1"},
            **options,
        )


def never_started(error: Exception) -> bool:
    """Whether an actor died in its constructor, or in importing its class."""
    return bool(getattr(error, "actor_init_failed", False))
