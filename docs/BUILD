exports_files(["guide.md"])
