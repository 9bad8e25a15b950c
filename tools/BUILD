config_setting(
    name = "merged",
    define_values = {"weft_merged": "true"},
    visibility = ["//:__subpackages__"],
)
