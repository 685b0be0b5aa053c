"""What others publish for a row's task, with their budget where it differs from ours. The page names the sources."""

PUBLISHED = {
    "ppo/hopper": "Zoo 2,410; Tianshou 2,609",
    "ppo/halfcheetah": "Zoo 5,819; Tianshou 5,784",
    "ppo/walker2d": "Zoo 3,479; Tianshou 3,589",
    "trpo/hopper": "Zoo 3,618; Tianshou 2,046",
    "npg/hopper": "Tianshou 1,915",
    "td3/halfcheetah": "ALH 3,690",
    "ddpg/halfcheetah": "ALH 3,706",
    "alh/halfcheetah": "ALH 4,435",
    "sac/halfcheetah": "SimbaV2 6,156",
    "xqc/small": "XQC 8,597",
    "flash_sac/small": "FlashSAC 9,815",
    "flash_sac/small,Hopper": "FlashSAC 2,121",
    "flash_sac/small,Walker2d": "FlashSAC 3,299",
}
