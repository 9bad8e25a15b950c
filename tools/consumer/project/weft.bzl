"""Where Weft comes from. It may as well be a git_repository or an http_archive."""

def fetch_weft(name = "weft"):
    native.local_repository(name = name, path = "../../..")  # buildifier: disable=native-local-repository
